# NMF against ENMF with and without knowledge of the speaker and the noise.
#   torchse run nmf_vs_enmf speech=DIR noise=DIR
speech: ???   # utterances of one speaker, such as CMU ARCTIC's slt
noise: ???    # a few recordings of noise, such as NOISEX-92's
seed: 0

mix: {speech: "${speech}", noise: "${noise}", clips: 30, snr_db: [0, 5]}

train:
  nmf_speaker: {model: nmf, speech: mix/speech.txt, steps: 60}
  enmf_speaker: {model: enmf, speech: mix/speech.txt, steps: 60}
  nmf_both: {model: nmf, weights: nmf_speaker, noise: mix/noise, steps: 60}
  enmf_both: {model: enmf, weights: enmf_speaker, noise: mix/noise, steps: 60}

test: {noisy: mix/noisy, clean: mix/clean, metrics: [sdr, si_sdr, pesq, stoi]}

systems:
  nmf_supervised: {model: nmf_both, free_noise_atoms: 0}
  enmf_supervised: {model: enmf_both, free_noise_atoms: 0}
  nmf_semi_supervised: {model: nmf_speaker}
  enmf_semi_supervised: {model: enmf_speaker}
  nmf_unsupervised: {model: nmf}
  enmf_unsupervised: {model: enmf}
