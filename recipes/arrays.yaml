# The array models beside the default network on one microphone, in harder rooms than the slides'.
# Needs the `rooms` extra.
#   torchse run arrays speech=DIR noisex=DIR
speech: ???   # clean utterances of speakers that no model has heard
noisex: ???   # holds NOISEX-92's babble, factory1 and pink as FLAC
seed: 0

rooms:
  speech: "${speech}"
  noise: {babble: "${noisex}/babble.flac", factory: "${noisex}/factory1.flac", pink: "${noisex}/pink.flac"}
  count: 10
  metrics: [si_sdr, stoi, pesq]
  conditions:   # each changes the slides' room: 4 microphones, a T60 of 0.3 s, one noise at 0 dB
    one_source: {}
    two_sources: {noise_sources: 2}
    diffuse: {diffuse: true}
    t60_0.5: {t60: 0.5}
    t60_0.7: {t60: 0.7}
    walking: {walk: 1.5}
    line_of_five: {shape: line, microphones: 5, radius: 0.08, t60: 0.45}

systems:
  rdae:
  pmwf:
  pmwf_guided:
  array:

leads: [[array, rdae], [array, pmwf]]
