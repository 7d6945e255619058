description: "as nmf, at half the speed: under 1 dB better in loud noise, and level in mild noise"
channels: any
paper: Shanthini et al. 2016
train: dictionary
stages: [enmf]
