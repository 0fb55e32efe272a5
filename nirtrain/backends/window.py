"""The geometry of a convolution or a pool."""

from dataclasses import dataclass

Shape = tuple[int, int, int]
"""The height, width and channels of one sample."""


@dataclass(frozen=True)
class Window:
    """A square that slides over a zero-padded image, stopping at `height` x `width` places."""

    size: int
    stride: int
    height: int
    width: int
    top: int = 0
    left: int = 0

    @property
    def area(self) -> int:
        return self.size**2

    @property
    def places(self) -> int:
        return self.height * self.width

    @property
    def reach(self) -> tuple[int, int]:
        """The height and width of what it covers, padding included."""
        return (
            (self.height - 1) * self.stride + self.size,
            (self.width - 1) * self.stride + self.size,
        )


POINT = Window(size=1, stride=1, height=1, width=1)
"""A dense layer is a convolution with this window."""
