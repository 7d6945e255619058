description: "restoring what a front-end removed: ddae, then exemplars"
channels: any
paper: Wu et al.
train: exemplars
stages: [ddae, ldc]
