"""The geometry of a convolution or a pool."""

from dataclasses import dataclass

Shape = tuple[int, int, int]
"""The height, width and channels of one sample."""


@dataclass(frozen=True)
class Window:
    """A square that slides over a padded image, and stops at `height` x `width` places.

    Each element of the square is a tap. `top` and `left` are the padding on those sides.
    """

    size: int
    stride: int
    height: int
    width: int
    top: int = 0
    left: int = 0
    dilation: int = 1
    """The distance between neighbouring taps."""

    groups: int = 1
    """The number of groups. Each group of filters reads only its own group of channels."""

    @property
    def span(self) -> int:
        """The side of the square from its first tap to its last."""
        return (self.size - 1) * self.dilation + 1

    @property
    def area(self) -> int:
        return self.size**2

    @property
    def places(self) -> int:
        return self.height * self.width

    @property
    def reach(self) -> tuple[int, int]:
        """The height and width of all that the window covers, padding included."""
        return (
            (self.height - 1) * self.stride + self.span,
            (self.width - 1) * self.stride + self.span,
        )


POINT = Window(size=1, stride=1, height=1, width=1)
"""A dense layer is a convolution with this window."""
