description: "arrays: mvdr, then a Wiener gain"
channels: 2 to 64
paper: Bagheri and Giacobello
train: array
stages:
  - {stage: pmwf, beta: 1.0, alpha_beta: 1.0, mmse: false}
