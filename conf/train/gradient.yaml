# The gradient loop, which trains any model. The other gradient presets build on this one.
defaults: [/data@data: mixed, _self_]
method: gradient
from_scratch: false      # start from random weights instead of the model's own
treble_only: false       # train the treble stage, behind the model as it is
steps: 20000
minutes: null            # also stop after this long; the learning rate winds down to either limit
batch_size: 16
batches: null            # per step, shared among the processes of torchrun; by default one each
lr: 2.0e-3
relative_lr: 0.02        # for dictionaries and tunable settings, as a share of their size
weight_decay: 0.05
warmup_steps: 100
decay_share: 0.8         # the last part of the run, over which the learning rate falls to 0
clip_norm: 2.0
bfloat16: null           # mixed precision; by default on the GPUs that have it
loaders: null            # processes that mix the batches; by default the spare cores, if a GPU has 12
freeze: []               # stages to leave as they are, by name or position
loss: {spectral: 10.0, snr: 0.08, perceptual: 0.2, intelligibility: 3.0,
       log_spectral: 0.0, si_sdr: 0.0, treble: 0.0}
validate_every: 500      # steps; the run can also resume from each of these
validation_clips: 128
validation_share: 0.05   # of the speakers and kinds of noise, unless `holdout` names them
holdout: []              # top-level folders, or files where there are none, to validate on
cache: null              # where decoded audio is kept; by default OUT/cache
seed: 0
