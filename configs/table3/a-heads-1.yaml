# Table 3, row A. The paper reports perplexity 5.29 and BLEU 24.9 on newstest2013.
extends: base
model:
  heads: 1
