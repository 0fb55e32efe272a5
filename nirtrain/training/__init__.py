"""Training in three tiers: step, epoch and fit. They yield records, and print and save nothing."""
