"""Step, epoch and fit: they yield records, and print and save nothing."""
