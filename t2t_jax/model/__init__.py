"""The encoder-decoder of Vaswani et al. (2017), as pure Flax modules."""
