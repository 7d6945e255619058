description: Recurrent denoising autoencoder with a complex filter; handles changing noise
stages: [rdae]
