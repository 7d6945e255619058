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
  own_ddae:   # from the shipped weights, which makes a stronger baseline than random ones
    model: ddae
    from_scratch: false
    noisy: training/noisy
    clean: training/clean
    steps: 150
    lr: 1.0e-3
    warmup_steps: 10
    validate_every: 150
    validation_clips: 32
    data: {seconds: 2.0}
  own_dl: &exemplars
    model: ddae_dl
    front_end: own_ddae
    noisy: examples/noisy
    clean: examples/clean
    count: 4000
    frames_each: 10
    data: {seconds: 2.0}
  own_ldc:
    <<: *exemplars
    model: ddae_ldc
  own_ldc_tuned:   # beyond the paper: the exemplars tuned end to end, on the same 40 utterances
    model: own_ldc
    train: tune
    freeze: [ddae]
    noisy: examples/noisy
    clean: examples/clean
    steps: 120
    validation_clips: 18
    data: {seconds: 2.0}

test:
  noisy: tested/noisy
  clean: tested/clean
  metrics: [pesq_raw, stoi]
  gains: [seg_snr]
  by_folder: true

systems:
  ddae: {model: own_ddae}
  dl: {model: own_dl}
  ldc: {model: own_ldc}
  ldc_tuned: {model: own_ldc_tuned}

paper:
  ddae: {two_talker: {pesq: 1.83, stoi: 0.82}, car: {pesq: 1.84, stoi: 0.81}}
  dl: {two_talker: {pesq: 1.85, stoi: 0.78}, car: {pesq: 1.85, stoi: 0.77}}
  ldc: {two_talker: {pesq: 2.10, stoi: 0.83}, car: {pesq: 2.44, stoi: 0.84}}
