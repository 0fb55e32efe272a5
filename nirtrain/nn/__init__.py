"""Layers, losses and initial weights. Each is written once, for every back end."""
