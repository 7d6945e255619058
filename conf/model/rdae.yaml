description: "changing noise; a recurrent network with a complex filter"
channels: any
train: rdae
stages:
  - {stage: rdae, dehum: true}
