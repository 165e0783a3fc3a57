"""One reader for each format that parallel text comes in. `data/corpus.py` chooses among them."""
