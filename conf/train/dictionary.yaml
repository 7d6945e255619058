# Mini-batch dictionary learning, for `nmf` and `enmf`.
method: dictionary
steps: 150
batch_size: 64           # crops per step
crop_seconds: 0.5
iterations: 20           # to fit the activations of a batch
forgetting: 0.8          # how much of the earlier batches' statistics each step keeps
holdout: []              # top-level folders, or files where there are none, to leave out
cache: null              # where decoded audio is kept; by default OUT/cache
seed: 0
atoms: {speech: 128, noise: 32}   # how many to learn from each corpus that is given
