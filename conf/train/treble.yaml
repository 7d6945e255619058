# The network for the band above 7.5 kHz, on full-band speech and noise. The model stays as it is.
defaults: [gradient, _self_]
treble_only: true
from_scratch: true
steps: 15000
batch_size: 10
lr: 3.0e-3
weight_decay: 0.1
validate_every: 500
validation_clips: 96
loss: {spectral: 0.0, snr: 0.0, perceptual: 0.0, intelligibility: 0.0, treble: 1.0}
data:
  sample_rate: 48000
  seconds: 4.1
  snr_db: [-5, 30]
  speech_speeds: [0.875, 0.917, 1.0, 1.0, 1.083, 1.167]
  noise_speeds: [0.667, 0.833, 1.0, 1.0, 1.167, 1.333, 1.5, 2.0]
  speech_eq_db: 3.0
  treble_db: 8.0
  turns: 0.15
  whispered: 0.0         # these voices are made for the band below
  high: 0.0
  sung: 0.0
  laughing: 0.0
  screaming: 0.0
  babble: 0.04
  coloured: 0.2
  hum: 0.03
  rumble: 0.0
  reverberant: 0.1
  reverberant_noise: 0.1
  telephone: 0.0
  low_passed: 0.15
  speech_alone: 0.1
  noise_alone: 0.02
