# Scores a model on noisy and clean pairs. Sweep it to compare models or strengths:
#   torchse run compare noisy=DIR clean=DIR model=wiener,enmf,rdae --multirun
noisy: ???
clean: ???
model: default
strength: 1.0

test: {noisy: "${noisy}", clean: "${clean}", metrics: [pesq, stoi, si_sdr]}
systems:
  enhanced: {model: "${model}", strength: "${strength}"}
