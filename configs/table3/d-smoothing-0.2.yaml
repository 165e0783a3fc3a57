# Table 3, row D. The paper reports perplexity 5.47 and BLEU 25.7 on newstest2013.
extends: base
train:
  label_smoothing: 0.2
