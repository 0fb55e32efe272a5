"""How fast is it? docs/performance.md has the results and the method."""
