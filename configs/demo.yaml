# A small model on a synthetic English-German grammar. It needs no download.
data:
  dataset: demo
  langs: [en, de]
vocab:
  size: 700
model:
  encoder_layers: 2
  decoder_layers: 2
  d_model: 64
  d_ff: 128
  heads: 4
  dropout: 0.0
  norm_position: pre
train:
  steps: 1200
  batch_tokens: 768
  learning_rate: 0.006
  warmup_steps: 100
  schedule: to_zero
  checkpoint_every: 100
  validate_every: 400
  average_last: 2
