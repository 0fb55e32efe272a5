"""Tables: from a file's text to cells, and from cells to features."""
