"""The Python API. Pickles of earlier versions look for `Run` here."""

from nirtrain.api.functions import compare, init, load, train
from nirtrain.api.run import Run

__all__ = ["Run", "compare", "init", "load", "train"]
