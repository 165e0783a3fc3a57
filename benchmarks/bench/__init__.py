"""`make bench`: t2t-jax beside its peers, in turns, on one machine."""
