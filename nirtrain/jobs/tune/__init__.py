"""`tune`: a learning rate and a batch size from short experiments."""
