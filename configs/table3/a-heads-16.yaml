# Table 3, row A. The paper reports perplexity 4.91 and BLEU 25.8 on newstest2013.
extends: base
model:
  heads: 16
