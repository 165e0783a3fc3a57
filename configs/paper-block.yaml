# The paper's block, initialisation, dropout, schedule and search, small enough for a CPU.
extends: base
data:
  dataset: multi30k
  langs: [en, de]
vocab:
  size: 4000
model:
  encoder_layers: 2
  decoder_layers: 2
  d_model: 128
  d_ff: 256
  heads: 4
train:
  steps: 1800
  row_length: null
  batch_tokens: 1536
  warmup_steps: 600
  checkpoint_every: 50
  validate_every: 900
