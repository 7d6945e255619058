# The exemplars of an LLE post-filter. Use speech that its front-end was not trained on.
defaults: [/data@data: mixed, _self_]
method: exemplars
front_end: null          # a model to put before the post-filter, in place of the model's own
count: 4000
frames_each: 25          # how many frames make one exemplar, on average
batch_size: 16
only: []                 # take just these speakers' folders
holdout: []              # top-level folders, or files where there are none, to leave out
cache: null              # where decoded audio is kept; by default OUT/cache
seed: 0
