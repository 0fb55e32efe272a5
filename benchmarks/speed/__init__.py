"""Measures nirtrain's speed. docs/performance.md has the results and the method."""
