"""`t2t serve`: a model behind HTTP."""
