"""Running a model over a split, in pieces short enough for a signal to be heard between them."""

import math
from collections.abc import Iterator

from nirtrain.data.samples import Samples
from nirtrain.nn.network import Network
from nirtrain.training.engine import Engine, Inference

PIECE_MULTIPLY_ADDS = 4e9
SMALLEST_PIECE = 256
LARGEST_PIECE = 65_536


def piece_size(network: Network) -> int:
    """From the model's shapes, never from a clock: NumPy's rounding varies with the batch."""
    work = sum(layer.parameters * math.prod(layer.shape[:-1]) for layer in network.summary())
    size = min(max(PIECE_MULTIPLY_ADDS / max(work, 1), SMALLEST_PIECE), LARGEST_PIECE)
    return 1 << int(math.log2(size))


def infer_pieces(engine: Engine, samples: Samples) -> Iterator[Inference]:
    size = piece_size(engine.network) * engine.ranks.size
    for start in range(0, len(samples), size):
        yield engine.infer(samples, slice(start, start + size))
