# The paper's big model on WMT14 English-French: big's shape on base-enfr's data.
extends: [big, base-enfr]
model:
  dropout: 0.1
