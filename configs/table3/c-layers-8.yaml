# Table 3, row C. The paper reports perplexity 4.88 and BLEU 25.5 on newstest2013.
extends: base
model:
  encoder_layers: 8
  decoder_layers: 8
