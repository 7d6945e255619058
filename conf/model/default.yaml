description: "almost everything, including noise that changes quickly; the same as rdae"
channels: any
stages:
  - {stage: rdae, dehum: true}
