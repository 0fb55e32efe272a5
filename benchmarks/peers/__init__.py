"""PyTorch and JAX, tuned as an expert would, each run in a process of its own."""
