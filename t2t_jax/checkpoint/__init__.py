"""What is stored: model folders, run folders and the checkpoints in them."""
