description: Harmonic plus noise model after Wiener pre-cleaning; needs no training
stages:
  - {stage: wiener, smoothing: 0.995, floor_db: -29.0}
  - hnm
