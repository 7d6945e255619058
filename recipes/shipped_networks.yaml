# Trains ddae and rdae for as many steps as those in checkpoints/ have had.
#   torchse run shipped_networks speech=DIR noise=DIR
defaults: [/data@split: split, /data@mixing: shipped, _self_]
speech: ???
noise: ???

train:
  ddae:
    <<: &common {speech: "${speech}", noise: "${noise}", holdout: "${split.holdout}", bfloat16: true}
    data: ${mixing}
    data.seconds: 3.07
    data.sung: 0.13       # it sees only 48 ms, so held notes are slow to learn
    data.whispered: 0.06
    steps: 6000
    batch_size: 20
    loss: {perceptual: 0.25}
  rdae:
    <<: *common
    data: ${mixing}
    steps: 50000
    batch_size: 14
    lr: 1.2e-3
    loss: {perceptual: 0.35}
    validate_every: 1000
