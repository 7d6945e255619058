description: "voiced speech, by restoring its harmonics, with no training"
channels: any
paper: Shanthini et al. 2016
stages:  # tuned by the recipe shipped_harmonics
  - {stage: wiener, noise_scale: 1.97, smoothing: 0.834, spread: 0.249, floor_db: -25.9}
  - hnm
