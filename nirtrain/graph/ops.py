"""The operations, each with its settings. `Value` has the methods that apply them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.integers import UsualInput
from nirtrain.backends.window import Window
from nirtrain.graph.parameter import Parameter

# Sources


@dataclass(frozen=True)
class Input:
    """A named field of the samples."""

    name: str


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True, eq=False)
class Constant:
    """A number for each channel."""

    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class FixedProduct:
    """The product of `rows` and its input, a matrix that never varies. The host works it out."""

    rows: NDArray[Any]


@dataclass(frozen=True)
class ByPlace:
    """A number for each sample of a pass. `numbers` gives them, from the number of samples."""

    numbers: Callable[[int], NDArray[Any]]


@dataclass(frozen=True)
class Uniform:
    """Draws from [0, 1) that follow from `salt` and the sample's entry in the field `keys`."""

    keys: str
    salt: int


# Forward


@dataclass(frozen=True)
class Map:
    """An element-wise function of `FORMULAS`. One pixel or one channel broadcasts."""

    function: str


@dataclass(frozen=True)
class Reshape: ...


@dataclass(frozen=True)
class Pick:
    """Some channels of its inputs, which have one pixel and lie end to end. -1 gives a zero."""

    channels: tuple[int, ...]


@dataclass(frozen=True)
class Lookup:
    """Takes indices and a table. It gives a pixel for each index, with that row of the table."""


@dataclass(frozen=True)
class MeanPixels: ...


@dataclass(frozen=True)
class SumChannels: ...


@dataclass(frozen=True)
class Largest:
    """Two results: the first largest channel's index, and its value. Neither has a gradient."""


@dataclass(frozen=True)
class Moments:
    """Two results: each channel's mean and variance over the pixels of `group` samples."""

    group: int


@dataclass(frozen=True)
class Conv:
    """A convolution. It takes an image, a weight and perhaps a bias."""

    window: Window
    usual_input: UsualInput | None = None
    """The input's usual range. If it is given, the product is done in integers."""


@dataclass(frozen=True)
class BinnedDense:
    """A dense layer on features and on the bins of numbers, as `backends.base.Binned` describes.

    It takes the features, the numbers, the six matrices of a `Binned`, and perhaps a bias. Neither
    the numbers nor the features before the bins may depend on anything that is learned.
    """

    first_bin: int
    owners: tuple[int, ...]


@dataclass(frozen=True)
class Pool:
    """A max-pool has a second result: the place in each window that it chose."""

    window: Window
    takes_max: bool


@dataclass(frozen=True)
class Swap:
    """Exchanges the width with the height (axis 0) or with the channels (axis 2)."""

    axis: int


@dataclass(frozen=True)
class MatMul:
    """The product of two values, in which each row is a matrix of width x channels."""


# Backward


@dataclass(frozen=True)
class MeanGroups:
    """A result for each input: its mean over each run of `group` samples."""

    group: int


@dataclass(frozen=True)
class ConvGradients:
    """Takes an image, a weight and the output's gradient. It gives the first two's gradients."""

    window: Window


@dataclass(frozen=True)
class BinnedGradients:
    """Takes a `BinnedDense`'s features, weight and gains, and its output's gradient. It gives the
    first three's gradients, but only for the features after the bins."""


@dataclass(frozen=True)
class Unpool:
    """The gradient of a pool's input. It takes the output's gradient, and a max-pool's choices."""

    window: Window


@dataclass(frozen=True)
class Normalized:
    """Marks its first input as a batch norm's output, so that it gets the fused gradient."""

    group: int


# Sinks


@dataclass(frozen=True)
class Store:
    """Writes each sample's channels to a named field."""

    name: str


@dataclass(frozen=True)
class CountEqual:
    """Adds the number of samples on which two values agree to a named counter."""

    name: str


@dataclass(frozen=True)
class Total:
    """Sums over the samples, into the parameter's gradient.

    For a table it has a second input: the row to which each pixel adds.
    """

    parameter: Parameter


ProductGradients = ConvGradients | BinnedGradients
"""All their results but the first are summed over the samples, and written in place."""

Sink = Store | CountEqual | Total
Op = (
    (Input | Parameter | Number | Constant | FixedProduct | ByPlace | Uniform)
    | (Map | Reshape | MeanPixels | SumChannels | Largest | Moments | Conv | Pool)
    | (Pick | Lookup | BinnedDense)
    | (Swap | MatMul)
    | (MeanGroups | ConvGradients | BinnedGradients | Unpool | Normalized)
    | Sink
)
