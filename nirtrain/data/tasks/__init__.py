"""The tasks. Each is one file, with a subclass of `base.Target`; `choice.py` lists them."""
