description: "arrays of any shape, with no training"
channels: 2 to 64
paper: Bagheri and Giacobello
train: array
stages: [pmwf]
