"""Metrics, thresholds and scores. They are computed from predictions, and know of no model."""
