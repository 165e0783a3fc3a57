# Table 3, row E. The paper reports perplexity 4.92 and BLEU 25.7 on newstest2013.
extends: base
model:
  positions: learned
