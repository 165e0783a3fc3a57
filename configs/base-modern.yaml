# The base model on WMT14 with the techniques that won on Multi30k. UNTESTED AT THIS SCALE: the rate,
# the decay and the length are scaled by rule of thumb. For the paper's numbers, use base.
extends: base
model:
  norm_position: pre
  positions: rotary
train:
  steps: 50000
  optimizer: muon
  learning_rate: 0.002
  weight_decay: 0.05
  warmup_steps: 1000
  schedule: to_zero
  average_last: 3
