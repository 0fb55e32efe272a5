"""What a back end supplies. Layers, losses and optimizers are written once, on top of this.

A `Recorder` takes down the operations of one pass over a fixed number of samples, and gives a
`Program` that replays them. Nothing is computed while recording.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.integers import UsualInput
from nirtrain.backends.special import variance_about
from nirtrain.backends.window import Shape, Window

Memory: TypeAlias = Any
"""An array that lives where the back end computes. A slice of it is a view."""

Tensor: TypeAlias = Any
"""A value inside a pass. Outside its back end, only `.shape` means anything: (samples, height,
width, channels). One sample, one pixel or one channel broadcasts."""

Formula: TypeAlias = Callable[..., Any]
"""Any branch-free callable on arrays that gives one result or a tuple of them. It is called once,
while recording, and may use what `backends.trace` lists."""

Borrower: TypeAlias = Callable[[NDArray[Any], NDArray[np.int64] | None], None]
"""Runs a program on those rows of an array, or on all."""


class Form(NamedTuple):
    """A matrix as some method needs it."""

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
    """If no pass changes it: what a back end has made of it, for every program. Whoever writes to
    the matrix remakes them."""

    is_rounded: bool = False
    """Whether products with it, and the one for its gradient, round both factors to bfloat16. It
    is then not grouped, and has gradients only if it is a dense layer's."""

    usual_input: UsualInput | None = None
    """With this, a convolution is done in integers, as `backends.integers` defines. The weight and
    its bias are then fixed, and the window is neither grouped nor dilated."""


@dataclass(frozen=True)
class Images:
    """Samples as they are stored, and how a pass reads them."""

    inputs: Memory
    """(rows, height, width, channels), of the file's own type."""

    order: Memory
    """For each position, the int64 row to read."""

    offset: NDArray[np.floating[Any]]
    scale: NDArray[np.float32]
    """Per channel: a pass sees `(inputs - offset) * scale`."""

    moves: Memory | None = None
    """For each position, int32 (flip, down, right, top, left). The normalized image is mirrored if
    `flip`, then moved, then loses the square of side `cutout` at (top, left). Gaps are zero."""

    cutout: int = 0

    is_borrowed: bool = False
    """Whether other arrays will stand in for `inputs`: see `Backend.borrowing`."""

    GLANCE: ClassVar = 32
    """Recording may look at this many rows: the first ones, if `is_borrowed`."""

    def centre(self, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """`offset` in the type that it is subtracted in: one that holds the stored numbers too."""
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
        """The shape of a formula's results. An image is never shared between samples."""
        full = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands), shape or ())
        samples, height, width, channels = np.broadcast_shapes(full, (1, 1, 1, 1))
        return self.samples if height * width > 1 else samples, height, width, channels

    # In and out

    @abstractmethod
    def gather(self, images: Images) -> Tensor: ...

    @abstractmethod
    def take(self, values: Memory) -> Tensor:
        """Each sample's channels, from an array with a number or a row for each position."""

    @abstractmethod
    def put(self, x: Tensor, values: Memory) -> None:
        """Write each sample's channels to its position's row."""

    @abstractmethod
    def per_repeat(self, values: Memory) -> Tensor:
        """The number `values[r]` in the `r`th repeat of a run."""

    @abstractmethod
    def constant(self, values: NDArray[np.float64]) -> Tensor:
        """From an array of shape (1, channels) or (samples, 1)."""

    @abstractmethod
    def vector(self, row: Matrix) -> Tensor:
        """A one-row matrix as one number for each channel."""

    @abstractmethod
    def uniform(self, keys: Memory, salt: int, shape: Shape) -> Tensor:
        """`special.chance` of each element's index, `salt` and its position's uint32 key."""

    @abstractmethod
    def reshape(self, x: Tensor, shape: Shape) -> Tensor: ...

    # Choosing, from tensors of one pixel that have every sample

    @abstractmethod
    def pick(self, tensors: Sequence[Tensor], channels: Sequence[int]) -> Tensor:
        """Those channels of the tensors laid end to end. -1 gives a zero."""

    @abstractmethod
    def lookup(self, indices: Tensor, table: Matrix) -> Tensor:
        """A pixel for each channel of `indices`, with that row of the table, or the nearest one."""

    @abstractmethod
    def lookup_gradient(self, indices: Tensor, dy: Tensor, gradient: Matrix) -> None:
        """Each row is the sum of the pixels of `dy` that were looked up there."""

    # Element-wise formulas and reductions

    @abstractmethod
    def map(self, formula: Formula, *operands: Tensor | float, shape: Shape | None = None) -> Any:
        """The formula's result or results, broadcast to `shape` if one is given."""

    @abstractmethod
    def mean_pixels(self, formula: Formula, *operands: Tensor | float) -> Any:
        """Like `map`, then the mean over each sample's height and width."""

    @abstractmethod
    def mean_groups(self, group: int, *tensors: Tensor) -> list[Tensor]:
        """For tensors of one pixel, give each sample the mean of its run of `group` samples."""

    def pooled_moments(
        self, group: int, mean: Tensor, variance: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """From each sample's own, those of its run of `group` samples."""
        [centre] = self.mean_groups(group, mean)
        return centre, self.mean_groups(group, self.map(variance_about, variance, mean, centre))[0]

    @abstractmethod
    def sum_channels(self, x: Tensor) -> Tensor:
        """One number for each pixel."""

    @abstractmethod
    def argmax(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The index of each pixel's first largest channel, and its value. A NaN is the largest."""

    def max_channels(self, x: Tensor) -> Tensor:
        return self.argmax(x)[1]

    @abstractmethod
    def count_equal(self, a: Tensor, b: Tensor, counter: Memory) -> None:
        """Add the number of samples on which `a` and `b` agree to an int64 counter."""

    @abstractmethod
    def column_sums(self, x: Tensor, gradient: Matrix) -> None:
        """Sum over everything but the channels."""

    # Windows, over tensors that have every sample.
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
        """A formula of the convolution and the operands, with one result of the same shape."""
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
        """Write the weight's gradient if it has one, and give that of `x` if `of_input`."""

    @abstractmethod
    def max_pool(self, x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        """Each window's maximum, and its first place there. A NaN wins, and padding is -inf."""

    def window_maxima(self, x: Tensor, window: Window) -> Tensor:
        """Return the first result of `max_pool`, for a pass that takes no gradient through it."""
        return self.max_pool(x, window)[0]

    @abstractmethod
    def avg_pool(self, x: Tensor, window: Window) -> Tensor:
        """Padding counts, as zeros."""

    @abstractmethod
    def pool_gradient(
        self, dy: Tensor, choice: Tensor | None, window: Window, shape: Shape
    ) -> Tensor:
        """Send `dy` to the places that `max_pool` chose or, with no `choice`, share it evenly."""

    # Matrices of each sample's own: every row of an image is one, of width x channels

    @abstractmethod
    def swap(self, x: Tensor, axis: int) -> Tensor:
        """Exchange the width with the height (axis 0) or with the channels (axis 2)."""

    @abstractmethod
    def matmul(self, a: Tensor, b: Tensor) -> Tensor: ...

    # Flat arrays, made of whole packed matrices

    @abstractmethod
    def squared_norm(self, values: Memory) -> Tensor: ...

    @abstractmethod
    def update(
        self, rule: Formula, gradient: Memory, state: Sequence[Memory], *numbers: Tensor | float
    ) -> None:
        """In place, `state = rule(gradient, *state, *numbers)`.

        Updates come last in a pass, which then need not leave its gradients in memory.
        """


class Backend(ABC):
    """The defaults suit a back end that computes in this process's memory."""

    name: str
    threads = 1
    has_integer_products = False
    dtype: np.dtype[Any] = np.dtype(np.float32)

    @abstractmethod
    def recorder(self, samples: int, accumulate: bool = False) -> Recorder: ...

    def shared_out(self, most: int) -> "list[Backend]":
        """Back ends that share this one's cores, and may be used at once from as many threads."""
        return [self]

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> Memory:
        return np.zeros(shape, dtype or self.dtype)

    def hold(self, inputs: NDArray[Any]) -> Memory:
        """Make a data set readable by `gather`."""
        return inputs

    def borrowing(self, program: Program, samples: int, images: Images) -> Borrower:
        """Gives a function that runs the program on other inputs than those of `images`.

        The program reads those in order, and its samples do not meet. Results past the last
        sample are undefined.
        """

        def run(inputs: NDArray[Any], rows: NDArray[np.int64] | None) -> None:
            inputs = inputs if rows is None else inputs[rows]
            self.write(images.inputs[: len(inputs)], inputs)
            program.run(0, -(-len(inputs) // samples))

        return run

    def read(self, memory: Memory) -> NDArray[Any]:
        """A copy on the host."""
        copy: NDArray[Any] = memory.copy()
        return copy

    def write(self, memory: Memory, values: NDArray[Any] | float) -> None:
        memory[...] = values

    def pack(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """A matrix as it lies in a flat array. Whatever is added must be zeros."""
        return matrix.reshape(-1)

    def unpack(self, packed: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
        return packed.reshape(rows, columns)

    def packed_size(self, rows: int, columns: int) -> int:
        return rows * columns

    def shuffled(self, rows: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.int64]:
        """A copy of `rows` after the swaps of `random.shuffle_partners`."""
        order = rows.tolist()
        for i, j in reversed(list(enumerate(partners.tolist()))):
            order[i], order[j] = order[j], order[i]
        return np.array(order, np.int64)
