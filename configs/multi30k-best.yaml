# Multi30k for about 55 epochs, with the regularisation that so many epochs need.
extends: multi30k
data:
  max_length: 48  # Shorter rows are faster, and few pairs are longer.
model:
  dropout: 0.2
train:
  steps: 14000
  batch_tokens: 2016
  row_length: 48
  learning_rate: 0.012
  warmup_steps: 200
  r_drop: 3
  average_last: 5
decode:
  beam: 5
