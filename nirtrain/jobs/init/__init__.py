"""`init`: a first config, for the data of a user or of an example."""
