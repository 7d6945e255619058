description: "a simple network to train and to compare with"
channels: any
paper: LLE
stages: [ddae]
