# Reproduces treble in checkpoints/, which is the last stage of this model.
#   torchse run shipped_treble speech=DIR noise=DIR
speech: ???   # full-band recordings, in a folder for each speaker
noise: ???

train:
  treble:
    model: default
    train: treble
    speech: ${speech}
    noise: ${noise}
    bfloat16: true
    data: {favour: [["vctk_*", 4], ["rhasspy_*", 2]]}   # whole sentences, not single words
