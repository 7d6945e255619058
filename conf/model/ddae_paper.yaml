description: "comparison only: the paper's own network, which blurs voices and turns whispers down"
channels: any
paper: Wu et al.
train: ddae_paper
stages:
  - {stage: ddae, weights: ../../checkpoints/ddae_paper.safetensors, direct: true, context: 0}
