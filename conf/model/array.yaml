description: "the one to pick for an array: pmwf between the default network and two small ones"
channels: 2 to 64
paper: Bagheri and Giacobello
train: array
stages: [rdae, neural_pmwf]
