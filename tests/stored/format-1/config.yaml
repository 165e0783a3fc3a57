preset: demo
data:
  dataset: demo
  langs:
  - en
  - de
  train: []
  dev: []
  test: []
  held_out: 500
  seed: 1
  max_length: 256
  max_ratio: 9.0
  drop_copies: false
  fold_spaces: false
  verify_checksums: true
vocab:
  type: bpe
  size: 700
  sample: 1000000
model:
  encoder_layers: 1
  decoder_layers: 1
  d_model: 32
  d_ff: 32
  heads: 4
  d_k: null
  d_v: null
  dropout: 0.05
  attention_dropout: 0.0
  activation_dropout: 0.0
  activation: relu
  gated: false
  norm: layer
  norm_position: pre
  norm_epsilon: 1.0e-06
  positions: sinusoidal
  max_positions: 512
  relative_buckets: 32
  relative_distance: 128
  attention_window: null
  tie_embeddings: true
train:
  steps: 600
  minutes: null
  seed: 1
  batch_tokens: 768
  row_length: 48
  accumulate: null
  remat: false
  precision: float32
  learning_rate: 0.01
  warmup_steps: 100
  schedule: inverse_sqrt
  adam_beta1: 0.9
  adam_beta2: 0.98
  adam_epsilon: 1.0e-09
  label_smoothing: 0.1
  log_every: 100
  checkpoint_every: 300
  validate_every: 600
  validate_sentences: 8
  average_last: 1
  patience: null
decode:
  beam: 4
  alpha: 0.6
  extra_length: 10
  batch_size: 32
  precision: auto
parallel:
  strategy: auto
  coordinator: ''
  processes: null
  process_id: null
  timeout: 100
