description: ENMF with bases that adapt to the recording, then the harmonic model
stages:  # tuned together
  - {stage: enmf, weights: ../../checkpoints/enmf_hnm.safetensors, adaptation: 1.0}
  - {stage: hnm, weights: ../../checkpoints/enmf_hnm.safetensors}
