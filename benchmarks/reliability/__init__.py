"""Checks that training survives kills and long runs."""
