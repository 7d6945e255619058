description: "a simple network to train and to compare with"
channels: any
paper: Wu et al.
train: ddae
stages: [ddae]
