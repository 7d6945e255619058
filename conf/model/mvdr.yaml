description: "arrays, with the least distortion and no gain that varies by frame"
channels: 2 to 64
paper: Bagheri and Giacobello
train: array
stages:
  - {stage: pmwf, beta: 0.0, alpha_beta: 1.0, mmse: false}
