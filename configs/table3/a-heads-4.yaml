# Table 3, row A. The paper reports perplexity 5.00 and BLEU 25.5 on newstest2013.
extends: base
model:
  heads: 4
