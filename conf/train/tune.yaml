# Tune dictionaries, exemplars and gain settings for perceived quality. The spectral loss is left
# out: it asks for deeper suppression than these methods can give without harming the speech.
defaults: [finetune, _self_]
steps: 150
batch_size: 6
relative_lr: 0.05
warmup_steps: 10
validate_every: 150
validation_clips: 48
loss: {spectral: 0.0, snr: 0.08, perceptual: 1.0, intelligibility: 1.0}
data: {seconds: 3.0, snr_db: [-2, 25], telephone: 0.3, speech_alone: 0.02, noise_alone: 0.0}
