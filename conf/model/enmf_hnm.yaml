description: "good results without a network: adaptive enmf, then hnm"
channels: any
paper: Shanthini et al. 2016
train: dictionary
stages:  # tuned together
  - {stage: enmf, weights: ../../checkpoints/enmf_hnm.safetensors, adaptation: 1.0}
  - {stage: hnm, weights: ../../checkpoints/enmf_hnm.safetensors}
