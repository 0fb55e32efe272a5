"""What each step of a run uses: its batch size and its learning rate."""
