# Table 3, row C. The paper reports perplexity 5.19 and BLEU 25.3 on newstest2013.
extends: base
model:
  encoder_layers: 4
  decoder_layers: 4
