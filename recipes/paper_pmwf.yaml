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
  paper_mvdr: {model: pmwf_paper, beta: 0.0, alpha_beta: 1.0, mmse: false}
  paper_mcwf: {model: pmwf_paper, alpha_beta: 1.0, mmse: false}
  paper_without_mmse: {model: pmwf_paper, mmse: false}
  pmwf_paper:
  # From there to ours, a change at a time
  offline: &step
    model: pmwf
    frame_seconds: 0.032
    memory_seconds: 0.31   # the slides' α of 0.95
    block: 4
    pooled: false
    passes: 1
    full_rank: false
  longer_memory: &step2 {<<: *step, memory_seconds: 6.0, block: 32}
  longer_frames: &step3 {<<: *step2, frame_seconds: 0.128}
  pooled: &step4 {<<: *step3, pooled: true}
  second_pass: {<<: *step4, passes: 2}
  pmwf:
  pmwf_guided:
  array:
  # Our form of the other three
  mvdr:
  mcwf:
  without_mmse: {model: pmwf, mmse: false}

leads: [[paper_mcwf, paper_mvdr], [paper_without_mmse, paper_mcwf], [pmwf_paper, paper_without_mmse]]

notes: ["The slides give figures for the full filter only, each from one example."]
paper:
  pmwf_paper:
    babble: {sinr_gain: 11.85, noise_reduction: 16.12, distortion: -5.82}
    pink: {sinr_gain: 15.06, noise_reduction: 18.28, distortion: -6.49}
