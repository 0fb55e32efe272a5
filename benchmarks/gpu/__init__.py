"""Checks and times the cuda back end on a real GPU."""
