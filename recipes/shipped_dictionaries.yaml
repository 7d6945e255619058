# Reproduces nmf, enmf, enmf_hnm and enmf_hnm_paper in checkpoints/.
#   torchse run shipped_dictionaries speech=DIR noise=DIR
defaults: [/data@split: split, _self_]
speech: ???
noise: ???

train:
  nmf_learnt: &learn {model: nmf, weights: null, speech: "${speech}", holdout: "${split.speakers}"}
  enmf_learnt: {<<: *learn, model: enmf}
  enmf_hnm_tuned: &tune
    model: enmf_hnm
    enmf.weights: enmf_learnt
    hnm.weights: null
    train: tune
    speech: ${speech}
    noise: ${noise}
    holdout: ${split.holdout}
    steps: 600
    relative_lr: 0.03
    validate_every: 600
  enmf_hnm_paper_tuned: {<<: *tune, model: enmf_hnm_paper}
