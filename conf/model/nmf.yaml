description: "your own speaker or noise, from a few minutes of it"
channels: any
paper: Shanthini et al. 2016
train: nmf
stages: [nmf]
