# Tables 1 and 2 of the ENMF-HNM paper (Shanthini et al. 2016), on NOIZEUS.
#   torchse run paper_enmf_hnm noizeus=DIR
noizeus: ???   # holds clean/, and noisy/ with folders such as babble_5dB

test: {noisy: "${noizeus}/noisy", clean: "${noizeus}/clean", metrics: [snr, pesq_raw], by_folder: true}

systems:
  wiener:
  hnm_paper:
  hnm:
  enmf:
  enmf_hnm_paper:
  enmf_hnm:

leads: [[hnm_paper, noisy input], [enmf_hnm_paper, hnm_paper], [enmf_hnm_paper, enmf]]

paper:
  hnm_paper:
    babble_0dB: {snr: 9.70, pesq: 2.40}
    babble_5dB: {snr: 9.82, pesq: 2.37}
    babble_10dB: {snr: 13.89, pesq: 2.44}
    babble_15dB: {snr: 16.33, pesq: 2.28}
  enmf:
    babble_0dB: {snr: 11.31, pesq: 0.97}
    babble_5dB: {snr: 12.17, pesq: 1.25}
    babble_10dB: {snr: 10.65, pesq: 0.75}
    babble_15dB: {snr: 18.37, pesq: 0.84}
  enmf_hnm_paper:
    babble_0dB: {snr: 13.45, pesq: 2.03}
    babble_5dB: {snr: 14.70, pesq: 2.21}
    babble_10dB: {snr: 16.26, pesq: 2.27}
    babble_15dB: {snr: 19.36, pesq: 2.37}
