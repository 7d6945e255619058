# Reproduces checkpoints/nmf.safetensors and checkpoints/enmf.safetensors.
#   torchse run dictionaries speech=DIR
speech: ???
holdout: [32, 251, 1737, 3853, 6295, 7312]

train:
  nmf: {weights: null, speech: "${speech}", holdout: "${holdout}"}
  enmf: {weights: null, speech: "${speech}", holdout: "${holdout}"}
