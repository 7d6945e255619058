# Go on from a model's own weights, gently.
defaults: [gradient, _self_]
steps: 2000
lr: 5.0e-4
weight_decay: 0.0
validate_every: 200
