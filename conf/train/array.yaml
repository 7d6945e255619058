# Array models, on mixtures in simulated rooms. The clips are long, for the covariances to settle.
defaults: [finetune, _self_]
steps: 300
batch_size: 4
lr: 2.0e-4
warmup_steps: 20
validate_every: 100
validation_clips: 32
data: {seconds: 7.68, snr_db: [-8, 20], direct_db: [-14, 10], microphones: 6, turns: 0.2,
       reverberant: 0.0, reverberant_noise: 0.0, telephone: 0.04, speech_alone: 0.02, noise_alone: 0.01}
