"""The `compiled` back end: the operations as vector kernels, replayed on every core."""
