defaults: [gradient, _self_]
from_scratch: true
steps: 3000
lr: 1.5e-3
decay_share: 0.6
