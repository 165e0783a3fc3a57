# Table 3, row C. The paper reports perplexity 6.11 and BLEU 23.7 on newstest2013.
extends: base
model:
  encoder_layers: 2
  decoder_layers: 2
