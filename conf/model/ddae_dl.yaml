description: "comparison: ddae, then exemplars from enhanced to clean speech"
channels: any
paper: LLE
stages: [ddae, dl]
