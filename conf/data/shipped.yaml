# How the shipped networks' examples were mixed, where that differs from `mixed`.
# The studio speech is brighter than the audiobooks, and streets and crowds are scarce.
speech_speeds: [0.833, 0.917, 0.958, 1, 1, 1, 1, 1.04, 1.083, 1.125, 1.167, 1.333]
noise_speeds: [0.5, 0.667, 0.833, 1, 1, 1, 1.167, 1.333, 1.5, 2]
speech_eq_db: 3
noise_eq_db: 8
treble_db: 12
direct_db: [-9, 15]
babble: 0.16
second_noise: 0.45
telephone: 0.1
reverberant: 0.17
noise_alone: 0.05
hum: 0.03
favour: [
  ["vctk56_*", 5], ["vctk_*", 3],
  [voices_singing, 9], [voices_laughter, 8], [voices_shout, 4], [voices_child, 4],
  ["*crowd*", 3], ["*street*", 3], ["*transit*", 3], ["*city*", 3], ["*coffee*", 3], [cafe, 3],
  ["eigenscape*", 3], [babble, 3], ["*traffic", 3], ["*interior", 3], [underground, 3],
  [unlabelled, 3], ["weather*", 0.5],
]
