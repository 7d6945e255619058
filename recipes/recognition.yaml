# The word error rate of Whisper after `default`, at several strengths. Needs the `wer` extra.
#   torchse run recognition speech=DIR transcripts=FILE noise=DIR snr_db=0,10 --multirun
speech: ???        # speakers that the model wasn't trained on
transcripts: ???
noise: ???         # a few recordings of noise
snr_db: 5
every: 6           # take one utterance in this many
asr: openai/whisper-tiny

mix:
  mixed: {speech: "${speech}", noise: "${noise}", snr_db: ["${snr_db}"], folds: "${every}"}

test:
  noisy: mixed/noisy
  clean: mixed/clean
  metrics: [wer, si_sdr]
  transcripts: "${transcripts}"
  asr: "${asr}"
  language: en

systems:
  strength 0.5: {model: default, strength: 0.5}
  strength 0.75: {model: default, strength: 0.75}
  strength 0.9: {model: default, strength: 0.9}
  strength 1: {model: default}
