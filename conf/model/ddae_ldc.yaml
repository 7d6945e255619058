description: "restoring what a front-end removed: ddae, then exemplars"
channels: any
paper: LLE
stages: [ddae, ldc]
