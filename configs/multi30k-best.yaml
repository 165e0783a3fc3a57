# Multi30k in 80 minutes on a CPU, with the regularisation that so many epochs need.
extends: multi30k
data:
  max_length: 48  # Shorter rows are faster, and few pairs are longer.
model:
  dropout: 0.2
train:
  minutes: 80
  batch_tokens: 2016
  row_length: 48
  learning_rate: 0.012
  warmup_steps: 200
  r_drop: 3
  average_last: 5
decode:
  beam: 5
