description: "voiced speech, by restoring its harmonics, with no training"
channels: any
paper: Shanthini et al. 2016
stages:
  - {stage: wiener, smoothing: 0.995, floor_db: -29.0}
  - hnm
