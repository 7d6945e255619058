# The share of speakers identified at 0 dB, in percent, after single-microphone enhancers.
#   torchse run identify_after_enhancing speech=DIR noisex=DIR
speech: ???   # as for paper_dfrls
noisex: ???
seed: 0

speakers:
  speech: "${speech}"
  noise:
    white: "${noisex}/white.flac"
    pink: "${noisex}/pink.flac"
    babble: "${noisex}/babble.flac"
    factory: "${noisex}/factory1.flac"
  count: 45
  snr_db: 0.0

systems:
  enmf_hnm:
  default:

notes:
  - >-
    Both models were trained on LibriSpeech's dev-clean and parts of train-clean-100, less six
    speakers. On those speakers and recordings, their figures are optimistic.
