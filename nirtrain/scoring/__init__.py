"""Turning a model's outputs into calibrated predictions, and finding their reasons."""
