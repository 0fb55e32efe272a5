"""Files as people have them, read into the arrays that the engine trains on."""
