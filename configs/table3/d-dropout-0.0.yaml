# Table 3, row D. The paper reports perplexity 5.77 and BLEU 24.6 on newstest2013.
extends: base
model:
  dropout: 0.0
