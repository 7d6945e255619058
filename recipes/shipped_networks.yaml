# Trains ddae, ddae_paper and rdae for as many steps as those in checkpoints/ have had.
#   torchse run shipped_networks speech=DIR noise=DIR
defaults: [/data@split: split, /data@mixing: shipped, _self_]
speech: ???
noise: ???

train:
  ddae: &ddae
    <<: &common {speech: "${speech}", noise: "${noise}", holdout: "${split.holdout}", bfloat16: true}
    data: ${mixing}
    data.seconds: 3.07
    data.sung: 0.13       # it sees only 48 ms, so held notes are slow to learn
    data.whispered: 0.06
    steps: 6000
    batch_size: 20
    loss: {perceptual: 0.25}
  ddae_paper_first: &paper
    <<: *ddae
    model: ddae_paper
    steps: 2000
    bfloat16: false
    loss: {snr: 0.1}      # on log spectra alone, it would turn every voice down
  ddae_paper:
    <<: *paper
    weights: ddae_paper_first
    from_scratch: false
    steps: 300
    lr: 5.0e-4
    warmup_steps: 10
    data.whispered: 0.3   # or it takes whispers for noise
    loss: {snr: 0.2}
  rdae:
    <<: *common
    data: ${mixing}
    steps: 50000
    batch_size: 14
    lr: 1.2e-3
    loss: {perceptual: 0.35}
    validate_every: 1000
