"""What each command does: a config or a run goes in, and results come out."""
