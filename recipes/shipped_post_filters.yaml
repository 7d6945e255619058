# Reproduces dl and ldc in checkpoints/, which are the last stages of the two tuned models.
#   torchse run shipped_post_filters speech=DIR noise=DIR
defaults: [/data@split: split, _self_]
speech: ???
noise: ???

train:
  ldc_collected:
    model: ddae_ldc
    ldc.weights: null
    speech: ${speech}
    noise: ${noise}
    only: [32, 251, 1737, 3853]   # speakers that ddae never heard
    holdout: [bus_interior, city, doing_the_dishes, fan, harbour, library, restaurant, street]
  dl_collected:
    model: ddae_dl
    dl.weights: null
    speech: ${speech}
    noise: ${noise}
    only: ${train.ldc_collected.only}
    holdout: ${train.ldc_collected.holdout}
  ldc_tuned: &tune
    model: ldc_collected
    train: tune
    freeze: [ddae]
    speech: ${speech}
    noise: ${noise}
    holdout: ${split.holdout}
    loss: {snr: 0.06}
    steps: 1200
    validate_every: 1200
  dl_tuned: {<<: *tune, model: dl_collected, steps: 400, validate_every: 400}
