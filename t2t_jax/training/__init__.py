"""Training: pure loss, optimizer and step, inside a loop that owns files, clocks and signals."""
