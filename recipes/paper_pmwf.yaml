# The four filters of Bagheri and Giacobello's slides, in simulated rooms. Needs the `rooms` extra.
#   torchse run paper_pmwf speech=DIR noisex=DIR
speech: ???   # clean utterances
noisex: ???   # holds NOISEX-92's babble.flac and pink.flac
seed: 0

rooms:
  speech: "${speech}"
  noise: {babble: "${noisex}/babble.flac", pink: "${noisex}/pink.flac"}
  count: 20
  microphones: 4
  t60: 0.3
  snr_db: 0.0

systems:
  mvdr:
  mcwf:
  pmwf_without_mmse: {model: pmwf, mmse: false}
  pmwf:
  pmwf_guided:

notes: ["The slides give figures for the full filter only, each from one example."]
paper:
  pmwf:
    babble: {sinr_gain: 11.85, noise_reduction: 16.12, distortion: -5.82}
    pink: {sinr_gain: 15.06, noise_reduction: 18.28, distortion: -6.49}
