# Table 3, row D. The paper reports perplexity 4.95 and BLEU 25.5 on newstest2013.
extends: base
model:
  dropout: 0.2
