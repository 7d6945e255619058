description: "arrays: pmwf, steered by the default network"
channels: 2 to 64
paper: Bagheri and Giacobello
train: array
stages:
  - rdae
  - stage: pmwf
    guided: true
    frame_seconds: 0.192  # with a guide, there is enough to go on in fewer frames
    block: 22
    passes: 3
    focus: 6.0
    local_weight: 0.7
    band_weight: 1.75
    bias: 0.3
    floor_db: -35.0
