# What `t2t distill` trains. The encoder runs once for a sentence and the decoder once for each token,
# so the student starts as its teacher with a single decoder layer. A teacher's translations are
# regular enough for greedy search.
data:
  max_length: 128
  drop_duplicates: true
vocab:
  type: inherited
train:
  keep_decoder_layers: 1
  steps: 5000
  auto: [train.steps, train.batch_tokens, train.warmup_steps]
  optimizer: muon
  learning_rate: 0.008
  weight_decay: 0.05
  schedule: to_zero
  validate_sentences: 500
  average_last: 3
decode:
  beam: 1
