"""Compares nirtrain's models for tables with boosted trees."""
