description: "comparison: hnm's own synthesis as the output, as in the paper"
channels: any
paper: Shanthini et al. 2016
stages:  # tuned by the recipe shipped_harmonics
  - {stage: wiener, noise_scale: 0.95, smoothing: 0.957, spread: 0.236, floor_db: -8.13}
  - stage: hnm
    synthesise: true
    voicing_threshold: 0.005
    agility: 0.436
    spread: 0.494
    harmonic_scale: 3.08
    unvoiced_scale: 0.0133
    between_scale: 0.385
    unvoiced_tilt: -1.03
    smoothing: 0.499
    trust: 0.81
    removed_share: 1.16
    noise_scale: 1.04
    exponent: 0.754
    floor_db: -12.3
