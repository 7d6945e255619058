# Tables 2 to 5 of Gabrea and Tadj: SNR and the share of speakers identified, in percent.
#   torchse run paper_dfrls speech=DIR noisex=DIR
speech: ???   # a folder for each of 45 or more speakers, with 3 minutes each, as in LibriSpeech
noisex: ???   # holds NOISEX-92's white, pink, babble and factory1 as FLAC
seed: 0

speakers:
  speech: "${speech}"
  noise:
    white: "${noisex}/white.flac"
    pink: "${noisex}/pink.flac"
    babble: "${noisex}/babble.flac"
    factory: "${noisex}/factory1.flac"
  count: 45
  snr_db: {white: 5.43, pink: 1.11, babble: 4.61, factory: 4.10}
  snr_spread_db: 4.5

systems:
  dfrls:
  nlms: {model: dfrls, algorithm: nlms}

paper:
  clean speech:
    white: &clean {identified: 85.0}
    pink: *clean
    babble: *clean
    factory: *clean
  noisy input:
    white: {snr: 5.43, identified: 44.20}
    pink: {snr: 1.11, identified: 33.94}
    babble: {snr: 4.61, identified: 50.99}
    factory: {snr: 4.10, identified: 37.39}
  dfrls:
    white: {snr: 17.48, identified: 71.40}
    pink: {snr: 12.83, identified: 61.20}
    babble: {snr: 16.08, identified: 81.59}
    factory: {snr: 13.34, identified: 73.02}
