defaults: [gradient, _self_]
from_scratch: true
