"""`sweep`: a grid of settings, trained and ranked."""
