"""`t2t report`: what happened in one or several runs, as one page."""
