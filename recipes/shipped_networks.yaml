# Reproduces ddae and rdae in checkpoints/.
#   torchse run shipped_networks speech=DIR noise=DIR
defaults: [/data@split: split, _self_]
speech: ???
noise: ???

train:
  ddae_first:
    model: ddae
    <<: &corpora {speech: "${speech}", noise: "${noise}", holdout: "${split.holdout}"}
    steps: 800
    batch_size: 24
    warmup_steps: 30
    validate_every: 200
    validation_clips: 96
    data: {seconds: 1.92, treble_db: 0.0}
  ddae:
    <<: *corpora
    weights: ddae_first
    from_scratch: false
    steps: 250
    batch_size: 24
    lr: 8.0e-4
    warmup_steps: 10
    validate_every: 250
    validation_clips: 96
    data: {seconds: 1.92}
    seed: 1
  rdae_first:
    model: rdae
    <<: *corpora
    data: {direct_db: [0, 15]}
    steps: 12000
    batch_size: 10
    batches: 2
    validation_clips: 80
  rdae_far: &far   # more rooms, further talkers and more varied noise
    <<: *corpora
    model: rdae
    train: finetune
    weights: rdae_first
    steps: 3500
    lr: 1.0e-3
    weight_decay: 0.05
    validate_every: 500
    validation_clips: 96
    seed: 1
    data:
      reverberant: 0.35
      babble: 0.25
      second_noise: 0.5
      noise_eq_db: 9.0
      noise_speeds: [0.5, 0.667, 0.833, 1.0, 1.0, 1.167, 1.333, 1.5, 2.0]
  rdae:
    <<: *far
    weights: rdae_far
    steps: 3000
    lr: 7.0e-4
    loss: {perceptual: 0.3}
    seed: 2
