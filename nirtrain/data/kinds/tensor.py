"""A column of arrays, such as pictures' pixels: fitting their scale, and checking new ones."""

from functools import cached_property
from typing import Any, Literal, Self, final

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from nirtrain.config.backbone import Backbone
from nirtrain.config.data import Resize
from nirtrain.config.section import LARGEST_NUMBER, Count
from nirtrain.data.cells import Column, TensorColumn
from nirtrain.data.kinds.base import Fitting, Kind, Parsed
from nirtrain.data.kinds.pixel_range import pixel_range
from nirtrain.data.kinds.quantity import possible_codes
from nirtrain.data.parser import Parser
from nirtrain.data.statistics import MARGIN, channel_moments, extremes
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.errors import DoubtError, InputError, SettingError
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

LARGEST_VALUE = 1e38
OTHER_SCALE = 16
"""New values are on another scale if their peak differs from training's by this factor."""


@final
class Tensor(Kind):
    type: Literal["tensor"] = "tensor"
    name: str = "inputs"
    shape: tuple[Count, Count, Count]
    dtype: str
    channels_first: bool = False
    offset: list[float]
    scale: list[float]
    """The model sees `(inputs - offset) * scale`. Both have a value for each channel."""
    low: float = 0.0
    high: float = 0.0
    """The training array's extremes, for noticing input on another scale."""
    dimmest: float = 0.0
    """The smallest peak of any training sample, where a peak is the largest absolute value."""
    white: float = 255.0
    """The value that 255 in an 8-bit picture is converted to."""
    resize: Resize = "stretch"
    bounds: tuple[list[float], list[float]] | None = None
    """The lower and upper bounds to which each feature is clipped. Images have none."""
    backbone: Backbone | None = None

    @property
    def is_image(self) -> bool:
        return self.shape[:2] != (1, 1)

    @property
    def has_one_scale(self) -> bool:
        """Whether a single sample has enough values to show its scale."""
        return self.is_image or self.shape[2] >= 32

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if {*map(len, (self.offset, self.scale, *(self.bounds or ())))} != {self.shape[2]}:
            raise ValueError("offset, scale and bounds must have one value for each channel")
        if max(map(abs, self.offset + self.scale)) > LARGEST_NUMBER:
            raise ValueError("offset and scale must be finite in float32")
        return self

    @staticmethod
    def infer(column: TensorColumn, parser: Parser) -> Parsed["Tensor"]:
        array = column.array
        channels = array.shape[3]
        kind = Tensor(
            name=column.name,
            shape=array.shape[1:],
            dtype=array.dtype.name,
            channels_first=column.channels_first,
            offset=[0.0] * channels,
            scale=[1.0] * channels,
        )
        if not kind.is_image and array.itemsize > 1 and not parser.config.normalize:
            _check_codes(array[:: len(array) // 1000 + 1, 0, 0], parser.frame.origin)
        return Parsed(kind, array)

    def fit(self, inputs: NDArray[Any], fitting: Fitting) -> Parsed["Tensor"]:
        rows = fitting.rows
        config = fitting.config
        backbone = fitting.backbone
        lows, highs = extremes(inputs, rows, axis=int(self.is_image))
        low, high = float(lows.min()), float(highs.max())
        least, greatest = (lows, highs) if self.is_image else extremes(inputs, rows[:1000], axis=1)
        black, white = pixel_range(inputs, rows, low, high)
        channels = self.shape[2]
        offset = np.zeros(channels)
        spread = np.ones(channels)
        normalize = config.normalize or ("scale" if self.is_image else "standardize")
        if normalize == "standardize":
            offset, spread = channel_moments(inputs, rows)
        elif normalize == "scale":
            offset = offset + black
            spread = spread * (white - black)
        scale = 1 / spread
        room = MARGIN * (highs - lows)
        if backbone and not (self.is_image and channels in (1, 3)):
            raise no_pictures(f"images of {channels} channels" if self.is_image else "no images")
        if backbone and channels == 3:  # gray pixels become three channels only in the model
            offset = offset + backbone.mean / scale
            scale = scale / backbone.std
        facts = {
            "offset": offset.tolist(),
            "scale": scale.tolist(),
            "low": low,
            "high": high,
            "dimmest": float(np.maximum(greatest, -least).min()),
            "white": 65535.0 if inputs.dtype == np.uint16 and high > 255 else white,
            "resize": config.resize,
            "bounds": None if self.is_image else ((lows - room).tolist(), (highs + room).tolist()),
            "backbone": backbone,
        }
        return Parsed(Tensor.model_validate(dict(self) | facts), inputs, "pictures")

    def parse(self, column: Column, parser: Parser) -> NDArray[Any]:
        assert isinstance(column, TensorColumn)
        return column.array

    def limits(self, dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the bounds in the type in which the model normalizes inputs of `dtype`.

        Clipping then leaves the bits of the other samples' results as they were.
        """
        return self._limits_by_type[np.promote_types(dtype, np.float32).type]

    @cached_property
    def _limits_by_type(self) -> dict[object, tuple[NDArray[Any], NDArray[Any]]]:
        least, most = self.bounds or ([], [])
        with np.errstate(over="ignore"):
            return {x: (np.array(least, x), np.array(most, x)) for x in (np.float32, np.float64)}

    def clipped(self, inputs: Any) -> Any:
        """Return an array or an ONNX symbol with each feature held to its bounds."""
        if self.bounds is None:
            return inputs
        least, most = self.limits(inputs.dtype)
        return np.minimum(np.maximum(inputs, least), most)

    def declare(self, graph: Graph) -> Symbol:
        """Add this input to an ONNX graph, laid out as the training data was."""
        height, width, channels = self.shape
        shape: tuple[int, ...]
        if not self.is_image:
            shape, meaning = (channels,), "features"
        elif self.channels_first:
            shape, meaning = (channels, height, width), "images, channels first"
        elif channels == 1:
            shape, meaning = (height, width), "gray images"
        else:
            shape, meaning = self.shape, "images, channels last"
        if self.is_image:
            meaning += f"; {self.resize} a picture to this size"
        return Symbol.input(graph, "inputs", self.dtype, shape, meaning)

    def normalized(self, declared: Symbol) -> Symbol:
        """Return what the network reads of that input. Images get their channels first."""
        x: Any = declared
        if self.is_image and not self.channels_first:
            x = x.unsqueeze(1) if self.shape[2] == 1 else x.transpose(0, 3, 1, 2)
        exact = np.promote_types(self.dtype, np.float32)
        per_channel = (-1, 1, 1) if self.is_image else (-1,)
        x = self.clipped(x.astype(exact))
        if any(self.offset):
            x = x - np.array(self.offset, exact).reshape(per_channel)
        scale = np.array(self.scale, np.float32).reshape(per_channel)
        scaled: Symbol = x.astype(np.float32) * scale
        return scaled


def no_pictures(found: str) -> SettingError:
    problem = f"a backbone takes gray or colour images, and this data has {found}; remove it"
    return SettingError(("model", "pretrained"), problem)


def _check_codes(features: NDArray[Any], where: str) -> None:
    """Refuse a code such as -9999, which would squeeze its feature's other values into a point."""
    low, high = np.quantile(features, [0.25, 0.75], axis=0, method="nearest").astype(float)
    is_wide = np.ptp(features.astype(float), axis=0) > 20 * (high - low)
    for at in np.flatnonzero(is_wide & (high > low)):
        for code in possible_codes(features[:, at].astype(float)):
            raise DoubtError(
                f"{where}: x[{at}] holds {code:g}, far from all its other values. If that marks a "
                "missing value, give the data as a table, and list it under data.missing; if it "
                "is a real value, set data.normalize to standardize",
                [{"normalize": "standardize"}],
            )


def check_scale(inputs: NDArray[Any], where: str, tensor: Tensor) -> None:
    """Refuse, for instance, pixels from 0 to 1 for a model that saw 0 to 255."""
    if not tensor.has_one_scale or (inputs.dtype == tensor.dtype == "uint8" and tensor.high > 16):
        return
    low, high = float(inputs.min()), float(inputs.max())
    peak = max(high, -low)
    limit = OTHER_SCALE * max(tensor.high, -tensor.low)
    too_large = peak > limit > 0
    # A single outlying feature is clipped. A sample on another scale has many of them.
    if too_large and not tensor.is_image:
        too_large = bool((np.abs(inputs[:, 0, 0]) > limit).mean(axis=1).max() > 0.1)
    if (
        too_large
        or 0 < peak < _least_peak(inputs, tensor)
        or (tensor.is_image and tensor.low >= 0 and low < -peak / 10)
    ):
        raise InputError(
            f"{where}: values run from {low:g} to {high:g}, but the training data ran from "
            f"{tensor.low:g} to {tensor.high:g}; give values on that scale, and nirtrain will "
            "normalize them as it did in training"
        )


def _least_peak(inputs: NDArray[Any], tensor: Tensor) -> float:
    """Return the peak below which inputs are on another scale, and not only dark pictures."""
    is_float = inputs.dtype.kind == "f"
    if not tensor.has_one_scale or (not is_float and inputs.dtype == tensor.dtype):
        return 0.0
    is_alike = not tensor.is_image or (is_float and tensor.dtype.startswith("float"))
    dimmest = tensor.dimmest if is_alike else 0.0
    return (dimmest or max(tensor.high, -tensor.low)) / OTHER_SCALE


def may_be_too_small(inputs: NDArray[Any], tensor: Tensor) -> bool:
    """Return whether the first samples are dim enough for `check_scale` to be worth running."""
    least = _least_peak(inputs, tensor)
    return least > 0 and inputs.item(inputs[:32].argmax()) < least


def usual_range(tensor: Tensor) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return, for each channel, the least and most that are neither refused nor clipped."""
    peak = OTHER_SCALE * max(tensor.high, -tensor.low) if tensor.is_image else 0
    peak = min(peak or np.inf, LARGEST_VALUE / 2)
    floor = 0.0 if tensor.is_image and tensor.low >= 0 else -peak
    least, most = tensor.bounds or ([floor] * tensor.shape[2], [peak] * tensor.shape[2])
    return np.maximum(least, floor), np.minimum(most, peak)


def bounded(inputs: NDArray[Any], tensor: Tensor, found: Unfamiliar) -> NDArray[Any]:
    """Count the features that are out of bounds, and clip a copy of the array if any are."""
    found.rows += len(inputs)
    if tensor.bounds is None:
        return inputs
    least, most = tensor.limits(inputs.dtype)
    counts = ((inputs < least) | (inputs > most)).sum(axis=(0, 1, 2))
    features = counts.nonzero()[0].tolist()
    for at in features:
        found.add_outside(f"x[{at}]", int(counts[at]), inputs[..., at], least[at], most[at])
    return tensor.clipped(inputs) if features else inputs
