"""The batch size, the learning rate and the momentum of each step of a run."""
