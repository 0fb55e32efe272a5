"""Measurements of nirtrain against its peers; docs/performance.md gives the method."""
