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
  rdae:
    <<: *corpora
    steps: 12000
    batch_size: 10
    batches: 2
    validation_clips: 80
