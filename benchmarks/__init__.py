"""Measurements of nirtrain: a package for each question, and here what they share."""
