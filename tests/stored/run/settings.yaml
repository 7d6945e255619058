model: rdae
model_settings:
  width: 4
  channels: 2
  depth: 1
  local_depth: 1
  n_fft: 64
  hop: 32
  detail_bins: 8
method: gradient
from_scratch: true
steps: 3
minutes: null
batch_size: 2
batches: null
lr: 0.002
relative_lr: 0.02
weight_decay: 0.05
warmup_steps: 1
decay_share: 0.8
clip_norm: 2.0
freeze: []
loss:
  spectral: 10.0
  snr: 0.08
  si_sdr: 0.0
  perceptual: 0.2
  intelligibility: 3.0
validate_every: 500
validation_clips: 2
validation_share: 0.05
holdout: []
cache: null
seed: 0
data:
  seconds: 3.84
  snr_db:
  - -8
  - 25
  level_db:
  - -45
  - -10
  speech_speeds:
  - 0.875
  - 0.917
  - 1.0
  - 1.0
  - 1.04
  - 1.083
  - 1.125
  - 1.167
  noise_speeds:
  - 0.667
  - 0.833
  - 1.0
  - 1.0
  - 1.0
  - 1.167
  - 1.333
  - 1.5
  speech_eq_db: 3.5
  noise_eq_db: 7.0
  direct_db:
  - -12
  - 15
  microphones: 4
  treble_db: 14.0
  babble: 0.2
  coloured: 0.05
  second_noise: 0.4
  fluctuating: 0.2
  reverberant: 0.1
  telephone: 0.15
  faint_noise: 0.06
  speech_alone: 0.04
  noise_alone: 0.03
speech: /tmp/stored/speech
noise: /tmp/stored/noise
