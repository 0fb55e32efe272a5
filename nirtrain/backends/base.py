"""The interface of a back end. Layers, losses and optimizers are written once, on top of it.

A `Recorder` records the operations of one pass over a fixed number of samples, and returns a
`Program` that replays them. Nothing is computed while recording.

A sample's position is its index in the order of the epoch. A program that runs at some position
reads and writes per-sample arrays from that index on.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.integers import UsualInput
from nirtrain.backends.special import bin_feature, variance_about
from nirtrain.backends.window import POINT, Shape, Window

Memory: TypeAlias = Any
"""An array that lives where the back end computes. A slice of it is a view."""

Tensor: TypeAlias = Any
"""A value inside a pass. Outside its back end, only `.shape` means anything: (samples, height,
width, channels). One sample, one pixel or one channel broadcasts."""

Formula: TypeAlias = Callable[..., Any]
"""An element-wise function: any branch-free callable on arrays, with one result or a tuple.

It is called once, while recording, and may use what `backends.trace` lists.
"""

Borrower: TypeAlias = Callable[[NDArray[Any], NDArray[np.int64] | None], None]
"""A function that runs a program on the given rows of an array, or on all of them if None."""


class Form(NamedTuple):
    """A copy of a matrix, transformed for one method of multiplying, and how to refresh it."""

    memory: Memory
    remake: Callable[[], None]


@dataclass(frozen=True)
class Matrix:
    """A `rows` x `columns` block of a flat array, in the layout of `Backend.pack`."""

    memory: Memory
    offset: int
    rows: int
    columns: int

    forms: dict[Hashable, Form] | None = None
    """A cache of the back end's transformed copies, which all programs share.

    It is None if a pass can change the matrix. Code that writes to the matrix must remake them.
    """

    is_rounded: bool = False
    """Whether its products, and the product for its gradient, round both factors to bfloat16.

    A rounded matrix is never grouped, and has gradients only if it is a dense layer's.
    """

    usual_input: UsualInput | None = None
    """Statistics of the input. If they are set, the convolution is done in integers.

    `backends.integers` defines that. The weight and its bias must then be fixed, and the window
    neither grouped nor dilated.
    """


@dataclass(frozen=True)
class Binned:
    """A dense layer's weight, some of whose rows are for the bins of numbers."""

    first_bin: int
    """The first of those rows. They follow one another."""

    owners: tuple[int, ...]
    """Each bin's number. A number's bins are in rising order, and each ends where the next starts.
    One with a slope of 0 stays empty."""

    starts: Matrix
    slopes: Matrix
    means: Matrix
    """These three are fixed, with a column for each bin. See `special.bin_feature`."""

    gains: Matrix
    scales: Matrix
    """Two factors of each row's feature. Only the gains may be learned, with the weight."""

    weight: Matrix


BinnedGradients: TypeAlias = Callable[[Tensor, tuple[Matrix, Matrix] | None, bool], Tensor]
"""Takes the output's gradient, and writes any gradients of the weight and the gains. If its last
argument is true, it returns the gradient of the features that follow the bins."""


@dataclass(frozen=True)
class Images:
    """The stored samples, and how a pass reads them. A table's row is an image of one pixel."""

    inputs: Memory
    """An array of (rows, height, width, channels), in the file's dtype."""

    order: Memory
    """The int64 row to read at each position."""

    offset: NDArray[np.floating[Any]]
    scale: NDArray[np.float32]
    """One number for each channel, like `offset`. A pass sees `(inputs - offset) * scale`."""

    moves: Memory | None = None
    """The augmentation at each position, as int32 (flip, down, right, top, left).

    The normalized image is mirrored if `flip`, and then shifted. A square of side `cutout` is then
    erased at (top, left). Gaps are filled with zeros.
    """

    cutout: int = 0

    is_borrowed: bool = False
    """Whether callers' arrays will be read in place of `inputs`. See `Backend.borrowing`."""

    GLANCE: ClassVar = 32
    """The number of rows that a recorder may inspect: the first ones, if `is_borrowed`."""

    def centre(self, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Return `offset` in the dtype of the subtraction, which can hold the inputs too."""
        return self.offset.astype(np.promote_types(self.inputs.dtype, dtype))


class Program(ABC):
    @abstractmethod
    def run(self, position: int = 0, repeats: int = 1) -> None:
        """Replay `repeats` passes, over consecutive samples from `position` on."""


class Recorder(ABC):
    """Records one pass over `samples` samples.

    A pass writes each gradient at most once. With `accumulate`, it adds to the gradient instead.
    """

    def __init__(self, samples: int, accumulate: bool) -> None:
        self.samples = samples
        self.accumulate = accumulate

    @abstractmethod
    def finish(self) -> Program: ...

    def broadcast(self, operands: Sequence[Tensor | float], shape: Shape | None) -> tuple[int, ...]:
        """Return the shape of a formula's results. An image is never shared between samples."""
        full = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands), shape or ())
        samples, height, width, channels = np.broadcast_shapes(full, (1, 1, 1, 1))
        if height * width > 1:
            samples = self.samples
        return samples, height, width, channels

    # Inputs and outputs

    @abstractmethod
    def gather(self, images: Images) -> Tensor:
        """Return the pass's samples, normalized and
        augmented."""

    @abstractmethod
    def take(self, values: Memory) -> Tensor:
        """Read each sample's channels from an array with a number or a row for each position."""

    @abstractmethod
    def put(self, x: Tensor, values: Memory) -> None:
        """Write each sample's channels to its position's row."""

    @abstractmethod
    def per_repeat(self, values: Memory) -> Tensor:
        """Return a scalar that is `values[r]` in the `r`th repeat of a run."""

    @abstractmethod
    def constant(self, values: NDArray[np.float64]) -> Tensor:
        """Return a constant tensor, from an array of shape (1, channels) or (samples, 1)."""

    @abstractmethod
    def vector(self, row: Matrix) -> Tensor:
        """Return a one-row matrix as a tensor with one number for each channel."""

    @abstractmethod
    def uniform(self, keys: Memory, salt: int, shape: Shape) -> Tensor:
        """Return random numbers in [0, 1).

        Each is `special.chance` of the element's index, `salt` and its position's uint32 key.
        """

    @abstractmethod
    def reshape(self, x: Tensor, shape: Shape) -> Tensor: ...

    # Indexing. These take tensors of one pixel that have every sample.

    @abstractmethod
    def pick(self, tensors: Sequence[Tensor], channels: Sequence[int]) -> Tensor:
        """Concatenate the tensors' channels and return the chosen ones. -1 gives a zero."""

    @abstractmethod
    def lookup(self, indices: Tensor, table: Matrix) -> Tensor:
        """Return a pixel for each channel of `indices`, which holds that row of the table.

        An index outside the table gets the nearest row.
        """

    @abstractmethod
    def lookup_gradient(self, indices: Tensor, dy: Tensor, gradient: Matrix) -> None:
        """Write to each row the sum of the pixels of `dy` that were looked up there."""

    # Element-wise formulas and reductions

    @abstractmethod
    def map(self, formula: Formula, *operands: Tensor | float, shape: Shape | None = None) -> Any:
        """Return the formula's result or results, broadcast to `shape` if one is given."""

    @abstractmethod
    def mean_pixels(self, formula: Formula, *operands: Tensor | float) -> Any:
        """Apply `map`, and return the mean over each sample's height and width."""

    @abstractmethod
    def mean_groups(self, group: int, *tensors: Tensor) -> list[Tensor]:
        """Give each sample the mean of its run of `group` samples. Tensors have one pixel."""

    def pooled_moments(
        self, group: int, mean: Tensor, variance: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """Combine per-sample means and variances into those of each run of `group` samples."""
        [centre] = self.mean_groups(group, mean)
        about_centre = self.map(variance_about, variance, mean, centre)
        return centre, self.mean_groups(group, about_centre)[0]

    @abstractmethod
    def sum_channels(self, x: Tensor) -> Tensor:
        """Return the sum of each pixel's channels."""

    @abstractmethod
    def argmax(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the index and the value of each pixel's first largest channel. A NaN wins."""

    def max_channels(self, x: Tensor) -> Tensor:
        return self.argmax(x)[1]

    @abstractmethod
    def count_equal(self, a: Tensor, b: Tensor, counter: Memory) -> None:
        """Add the number of samples on which `a` and `b` agree to an int64 counter."""

    @abstractmethod
    def column_sums(self, x: Tensor, gradient: Matrix) -> None:
        """Write the sum of `x` over its samples and pixels to a one-row gradient."""

    # Convolution and pooling. These take tensors that have every sample.
    # A weight has a row for each (window row, window column, channel of a group).

    @abstractmethod
    def conv(self, x: Tensor, weight: Matrix, bias: Matrix | None, window: Window) -> Tensor: ...

    def conv_then(
        self,
        x: Tensor,
        weight: Matrix,
        bias: Matrix | None,
        window: Window,
        formula: Formula,
        *operands: Tensor | float,
    ) -> Tensor:
        """Return `formula(convolution, *operands)`: one result, of the convolution's shape."""
        return self.map(formula, self.conv(x, weight, bias, window), *operands)

    @abstractmethod
    def conv_gradients(
        self,
        x: Tensor,
        dy: Tensor,
        weight: Matrix,
        window: Window,
        gradient: Matrix | None,
        of_input: bool,
    ) -> Tensor:
        """Write the weight's `gradient` unless it is None. Return that of `x` if `of_input`."""

    def binned_dense(
        self, x: Tensor, numbers: Tensor, binned: Binned, bias: Matrix | None
    ) -> tuple[Tensor, BinnedGradients]:
        """Put the numbers' bins among the features `x`, and apply the gains and the weight.

        This is the definition. The CPU back end interpolates instead, and never makes the bins.
        """
        edges = map(self.vector, (binned.starts, binned.slopes, binned.means))
        bins = self.map(bin_feature, self.pick([numbers], binned.owners), *edges)
        first, others, rows = binned.first_bin, x.shape[3], binned.weight.rows
        features = self.pick(
            [x, bins], [*range(first), *range(others, rows), *range(first, others)]
        )
        scales = self.vector(binned.scales)
        gains = self.map(operator.mul, self.vector(binned.gains), scales)
        gained = self.map(operator.mul, features, gains)

        def backward(dy: Tensor, gradients: tuple[Matrix, Matrix] | None, of_input: bool) -> Tensor:
            of_weight, of_gains = gradients or (None, None)
            slopes = self.conv_gradients(gained, dy, binned.weight, POINT, of_weight, of_input=True)
            if of_gains:
                scaled = self.map(operator.mul, features, scales)
                self.column_sums(self.map(operator.mul, slopes, scaled), of_gains)
            if not of_input:
                return None
            later = range(first + len(binned.owners), rows)
            return self.pick([self.map(operator.mul, slopes, gains)], later)

        return self.conv(gained, binned.weight, bias, POINT), backward

    @abstractmethod
    def max_pool(self, x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        """Return each window's maximum, and the index in the window of its first occurrence.

        A NaN wins, and the padding is -inf.
        """

    def window_maxima(self, x: Tensor, window: Window) -> Tensor:
        """Return the first result of `max_pool`, for a pass that takes no gradient through it."""
        return self.max_pool(x, window)[0]

    @abstractmethod
    def avg_pool(self, x: Tensor, window: Window) -> Tensor:
        """Return each window's mean. The padding counts, as zeros."""

    @abstractmethod
    def pool_gradient(
        self, dy: Tensor, choice: Tensor | None, window: Window, shape: Shape
    ) -> Tensor:
        """Send `dy` to the places that `max_pool` chose or, with no `choice`, share it evenly."""

    # Batched matrices. Each row of each sample's image is a matrix of width x channels.

    @abstractmethod
    def swap(self, x: Tensor, axis: int) -> Tensor:
        """Exchange the width with the height (axis 0) or with the channels (axis 2)."""

    @abstractmethod
    def matmul(self, a: Tensor, b: Tensor) -> Tensor: ...

    # Optimizer steps. These take flat arrays, which are made of whole packed matrices.

    @abstractmethod
    def squared_norm(self, values: Memory) -> Tensor: ...

    @abstractmethod
    def update(
        self, rule: Formula, gradient: Memory, state: Sequence[Memory], *numbers: Tensor | float
    ) -> None:
        """Set `state = rule(gradient, *state, *numbers)`, in place.

        Updates come last in a pass. A pass that has them need not leave its gradients in memory.
        """


class Backend(ABC):
    """A place to compute. The default methods suit one that uses this process's memory."""

    name: str
    threads = 1
    has_integer_products = False
    dtype: np.dtype[Any] = np.dtype(np.float32)

    @abstractmethod
    def recorder(self, samples: int, accumulate: bool = False) -> Recorder: ...

    def shared_out(self, most: int) -> "list[Backend]":
        """Split the cores among at most `most` back ends, which threads may use at once."""
        return [self]

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> Memory:
        return np.zeros(shape, dtype or self.dtype)

    def hold(self, inputs: NDArray[Any]) -> Memory:
        """Make a data set readable by `gather`."""
        return inputs

    def borrowing(self, program: Program, samples: int, images: Images) -> Borrower:
        """Return a function that runs the program on other inputs than those of `images`.

        The program must read its inputs in order, and compute each sample independently. Results
        past the last sample are undefined.
        """

        def run(inputs: NDArray[Any], rows: NDArray[np.int64] | None) -> None:
            inputs = inputs if rows is None else inputs[rows]
            self.write(images.inputs[: len(inputs)], inputs)
            program.run(0, -(-len(inputs) // samples))

        return run

    def read(self, memory: Memory) -> NDArray[Any]:
        """Return a copy in the host's memory."""
        copy: NDArray[Any] = memory.copy()
        return copy

    def write(self, memory: Memory, values: NDArray[Any] | float) -> None:
        memory[...] = values

    def pack(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """Return a matrix in this back end's flat layout. Any padding must be zeros."""
        return matrix.reshape(-1)

    def unpack(self, packed: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
        return packed.reshape(rows, columns)

    def packed_size(self, rows: int, columns: int) -> int:
        return rows * columns

    def shuffled(self, rows: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return a copy of `rows` after the swaps of `random.shuffle_partners`."""
        order = rows.tolist()
        for i, j in reversed(list(enumerate(partners.tolist()))):
            order[i], order[j] = order[j], order[i]
        return np.array(order, np.int64)
