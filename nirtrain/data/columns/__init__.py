"""What the columns of a table mean: settled once in training, and held to ever after."""
