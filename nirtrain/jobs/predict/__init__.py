"""`predict`: what a model says of new inputs."""
