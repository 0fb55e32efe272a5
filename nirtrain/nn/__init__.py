"""Layers, losses and initial weights, written once over the operations of any back end."""
