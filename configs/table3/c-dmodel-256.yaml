# Table 3, row C. The paper reports perplexity 5.75 and BLEU 24.5 on newstest2013.
extends: base
model:
  d_model: 256
