"""From a model's outputs to calibrated predictions."""
