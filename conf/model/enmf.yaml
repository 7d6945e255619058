description: "the same as nmf, with a tighter model of speech"
channels: any
paper: Shanthini et al. 2016
train: dictionary
stages: [enmf]
