"""Tables through `init`, `train` and `predict`, beside boosted trees."""
