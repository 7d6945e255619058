# De Fréin and Rickard's two claims: atoms learnt in noise stay closer to those of clean speech than
# plain sparse convolutive NMF's do, and the enhancement compares with dedicated methods.
#   torchse run paper_scrnmf speech=DIR noise=DIR
speech: ???   # utterances of one speaker, such as CMU ARCTIC's slt
noise: ???    # a few recordings of noise, such as NOISEX-92's
seed: 0

mix:
  mixed: {speech: "${speech}", noise: "${noise}", utterances: [0, 12], snr_db: [5]}

test:
  noisy: mixed/noisy
  clean: mixed/clean
  metrics: [pesq, snr]
  by_folder: true
  atoms: true

systems:
  scrnmf:
  plain: {model: scrnmf, noise_rank: 0, sparsity: 0.6, noise_scale: 3.0}
  wiener:
