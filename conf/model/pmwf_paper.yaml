description: "comparison only: the slides' own causal filter, which distorts even clean speech"
channels: 2 to 16
paper: Bagheri and Giacobello
train: array
stages: [pmwf_paper]
