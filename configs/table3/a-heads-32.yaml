# Table 3, row A. The paper reports perplexity 5.01 and BLEU 25.4 on newstest2013.
extends: base
model:
  heads: 32
