description: "restoring what a front-end removed: ddae, then exemplars"
channels: any
paper: Wu et al.
stages: [ddae, ldc]
