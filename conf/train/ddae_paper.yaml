# A DDAE's own objective: the squared error of its log spectra.
defaults: [ddae, _self_]
loss: {log_spectral: 1.0, spectral: 0.0, snr: 0.0, perceptual: 0.0, intelligibility: 0.0}
