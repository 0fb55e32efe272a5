"""A file for each kind of input: how it is inferred, parsed, fitted, encoded and described."""
