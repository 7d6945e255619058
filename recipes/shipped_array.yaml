# Trains neural_pmwf in checkpoints/, behind the shipped rdae.
#   torchse run shipped_array speech=DIR noise=DIR
defaults: [/data@split: split, /data@mixing: shipped, _self_]
speech: ???
noise: ???

train:
  array:
    neural_pmwf.weights: null
    freeze: [rdae]
    speech: ${speech}
    noise: ${noise}
    holdout: ${split.holdout}
    data:   # much of what rdae alone does badly, or the networks would learn to rely on it
      favour: ${mixing.favour}
      snr_db: [-10, 12]
      direct_db: [-15, 6]
      babble: 0.35
      coloured: 0.12
      noise_eq_db: 4.0
      faint_noise: 0.12
    steps: 2400
    batch_size: 2
    lr: 3.0e-3
    relative_lr: 0.01
    warmup_steps: 50
    clip_norm: 1.0
    loss: {spectral: 4.0, snr: 0.15, perceptual: 0.0, intelligibility: 0.0}
    validate_every: 100
    validation_clips: 16
