# Tunes the settings of hnm and hnm_paper from plain values. `torchse models FOLDER` shows a step's.
# They are in conf/model, except hnm_tuned's for the hnm stage, which are that stage's defaults.
#   torchse run shipped_harmonics speech=DIR noise=DIR
defaults: [/data@split: split, _self_]
speech: ???
noise: ???

train:
  hnm_tuned: &tune
    model: hnm
    wiener: {noise_scale: 1.3, smoothing: 0.95, spread: 0.05, floor_db: -17.0}   # its defaults
    hnm:
      voicing_threshold: 0.1
      agility: 0.25
      spread: 0.25
      harmonic_scale: 1.0
      unvoiced_scale: 0.5
      between_scale: 1.0
      unvoiced_tilt: -0.5
      smoothing: 0.25
      trust: 0.9
      removed_share: 0.5
      noise_scale: 1.0
      exponent: 0.5
      floor_db: -20.0
    train: tune
    speech: ${speech}
    noise: ${noise}
    holdout: ${split.holdout}
    steps: 800
    relative_lr: 0.03
    validate_every: 800
  hnm_paper_tuned: {<<: *tune, model: hnm_paper}
