"""Measures the quality of nirtrain's models. docs/accuracy.md has the results."""
