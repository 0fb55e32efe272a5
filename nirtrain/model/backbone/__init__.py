"""Finds the backbone that `model.pretrained` names, and computes a frozen one's features."""
