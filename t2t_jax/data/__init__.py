"""From text files and named data sets to packed batches of token ids."""
