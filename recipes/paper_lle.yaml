# The experiment of Wu et al.'s LDC paper: one speaker, two-talker and car noise, 250 utterances for
# the DDAE, and five folds over 50 more, each with 40 for the exemplars and 10 for the test.
#   torchse run paper_lle speech=DIR talker=DIR car=FILE
speech: ???   # 300 utterances of one speaker, such as CMU ARCTIC's slt
talker: ???   # another speaker, such as CMU ARCTIC's bdl
car: ???      # car noise, such as NOISEX-92's
seed: 0
fold: 0
average: {fold: [0, 1, 2, 3, 4]}

mix:
  training: &mix
    speech: ${speech}
    noise: {two_talker: "${talker}", car: "${car}"}
    talkers: {two_talker: 2}
    half: first
    utterances: [0, 250]
    snr_db: [-10, 0, 10, 20]
  examples:
    <<: *mix
    utterances: [250, 300]
    snr_db: [-10, 0, 10]
    folds: 5
    fold: ${fold}
    other_folds: true
  tested:
    <<: *mix
    half: second
    utterances: [250, 300]
    snr_db: [-10, -6, -2, 0, 2, 6, 10]
    folds: 5
    fold: ${fold}

train:
  # Both networks start from their shipped weights, which makes stronger baselines than random ones.
  direct: &network
    model: ddae_paper
    from_scratch: false
    noisy: training/noisy
    clean: training/clean
    steps: 400
    lr: 1.0e-3
    warmup_steps: 10
    validate_every: 400
    validation_clips: 32
    data: {seconds: 2.0}
  mask: {<<: *network, model: ddae}

  # The paper's post-filters: each frame is an exemplar, each bin a feature, and no residual is kept.
  # It gives no K or ridge, so each has the best that we found for it on the training utterances.
  direct_dl: &paper
    <<: &examples {noisy: examples/noisy, clean: examples/clean, data: {seconds: 2.0}}
    model: ddae_dl
    front_end: direct
    weights: null
    count: 40000
    frames_each: 1
    bands: 257
    depth_db: 200.0
    residual: 0.0
    neighbours: 256
    ridge: 0.1
  direct_ldc: &ldc {<<: *paper, model: ddae_ldc, neighbours: 128, ridge: 0.5}
  mask_dl: {<<: *paper, front_end: mask}
  mask_ldc: {<<: *ldc, front_end: mask}

  our_dl: &ours {<<: *examples, model: ddae_dl, front_end: mask, count: 4000, frames_each: 10}
  our_ldc: {<<: *ours, model: ddae_ldc}
  our_ldc_tuned:   # end to end, on the same 40 utterances
    <<: *examples
    model: our_ldc
    train: tune
    freeze: [ddae]
    steps: 120
    validation_clips: 18

test:
  noisy: tested/noisy
  clean: tested/clean
  metrics: [pesq_raw, stoi]
  gains: [seg_snr]
  by_folder: true

systems:
  direct:
  direct_dl:
  direct_ldc:
  mask:
  mask_dl:
  mask_ldc:
  our_dl:
  our_ldc:
  our_ldc_tuned:

leads:
  - [direct_ldc, direct]
  - [direct_ldc, direct_dl]
  - [mask_ldc, mask]
  - [mask_ldc, mask_dl]
  - [our_ldc, mask]
  - [our_ldc, our_dl]

paper:
  direct: {two_talker: {pesq: 1.83, stoi: 0.82}, car: {pesq: 1.84, stoi: 0.81}}
  direct_dl: {two_talker: {pesq: 1.85, stoi: 0.78}, car: {pesq: 1.85, stoi: 0.77}}
  direct_ldc: {two_talker: {pesq: 2.10, stoi: 0.83}, car: {pesq: 2.44, stoi: 0.84}}
