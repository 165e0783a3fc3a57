# The paper's base model on WMT14 English-French.
extends: base
data:
  dataset: tfds:wmt14_translate/fr-en
  langs: [en, fr]
vocab:
  size: 32000
