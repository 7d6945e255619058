# NMF against ENMF, with and without knowledge of the speaker and the noise.
#   torchse run nmf_vs_enmf speech=DIR noise=DIR
speech: ???   # utterances of one speaker, such as CMU ARCTIC's slt
noise: ???    # a few recordings of noise, such as NOISEX-92's
tested: 10    # utterances; the rest train the speaker's dictionaries
steps: 60
seed: 0

mix:
  known: {speech: "${speech}", noise: "${noise}", utterances: ["${tested}", null], half: first}
  unheard: {speech: "${speech}", noise: "${noise}", utterances: [0, "${tested}"], snr_db: [0, 5]}

train:
  nmf_speaker: {model: nmf, speech: known/speech.txt, steps: "${steps}"}
  enmf_speaker: {model: enmf, speech: known/speech.txt, steps: "${steps}"}
  nmf_both: {model: nmf, weights: nmf_speaker, noise: known/noise, steps: "${steps}"}
  enmf_both: {model: enmf, weights: enmf_speaker, noise: known/noise, steps: "${steps}"}

test: {noisy: unheard/noisy, clean: unheard/clean, metrics: [sdr, si_sdr, pesq, stoi]}

systems:
  nmf_supervised: {model: nmf_both, free_noise_atoms: 0}
  enmf_supervised: {model: enmf_both, free_noise_atoms: 0}
  nmf_semi_supervised: {model: nmf_speaker}
  enmf_semi_supervised: {model: enmf_speaker}
  nmf_unsupervised: {model: nmf}
  enmf_unsupervised: {model: enmf}

leads:
  - [enmf_supervised, nmf_supervised]
  - [enmf_semi_supervised, nmf_semi_supervised]
  - [enmf_unsupervised, nmf_unsupervised]
