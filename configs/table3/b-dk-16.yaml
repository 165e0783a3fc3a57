# Table 3, row B. The paper reports perplexity 5.16 and BLEU 25.1 on newstest2013.
extends: base
model:
  d_k: 16
