"""The operations as vector kernels, compiled by Numba and replayed on every core."""
