"""How good are its models? docs/accuracy.md has the results."""
