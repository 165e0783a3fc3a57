# Table 3, row C. The paper reports perplexity 5.12 and BLEU 25.4 on newstest2013.
extends: base
model:
  d_ff: 1024
