"""`report`: what a page says of runs."""
