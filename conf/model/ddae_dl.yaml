description: "comparison: ddae, then exemplars from enhanced to clean speech"
channels: any
paper: Wu et al.
train: exemplars
stages: [ddae, dl]
