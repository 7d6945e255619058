description: "comparison: adaptive enmf, then hnm's own synthesis, as in the paper"
channels: any
paper: Shanthini et al. 2016
train: dictionary
stages:  # tuned together
  - {stage: enmf, weights: ../../checkpoints/enmf_hnm_paper.safetensors, adaptation: 1.0}
  - {stage: hnm, weights: ../../checkpoints/enmf_hnm_paper.safetensors, synthesise: true}
