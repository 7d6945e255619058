description: Deep denoising autoencoder on log-power spectra; the LLE paper's baseline
stages: [ddae]
