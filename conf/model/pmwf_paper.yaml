description: "comparison: the slides' own causal filter, which takes the first 0.13 s for noise"
channels: 2 to 16
paper: Bagheri and Giacobello
train: array
stages: [pmwf_paper]
