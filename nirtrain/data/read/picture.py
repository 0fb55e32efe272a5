"""Decoding one picture as a viewer would show it: upright, and on a white background."""

import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

from nirtrain.config.data import DataConfig, Resize
from nirtrain.data.kinds.pixel_range import OVERSHOOT, WHITES
from nirtrain.data.limits import MOST_PIXELS
from nirtrain.data.read.listing import READABLE
from nirtrain.data.read.resize import resize_floats
from nirtrain.errors import InputError

LARGEST_KEPT_SIDE = 128
DEFAULT_SIDE = 64
"""The side that pictures get without `data.size`, if they are larger than that or vary in size."""
GRAY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16L", "I;16B")
# Naming the formats keeps Pillow from handing a disguised file to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "TGA")
FULL_SCALE = {"uint8": 255.0, "uint16": 65535.0, "float32": 0.0}
LUMA = np.array([0.299, 0.587, 0.114])[:, None, None]
DEEP = re.compile(r";16[BLN]|'RGB', 65535")
"""A pattern for the arguments that Pillow gives the decoder of a 16-bit PNG, TIFF or PPM."""


@dataclass(frozen=True)
class Form:
    """The shape, type and scale that every picture of a set is converted to."""

    shape: tuple[int, int, int]
    resize: Resize
    dtype: str
    white: float
    """The value that an 8-bit picture's 255 becomes."""

    float_white: float = 1.0
    """The value of white in the set's float and 32-bit pictures, if they go into fewer bits."""

    takes_light: bool = True
    """Whether the model can take ordinary pictures. It cannot if it trained on centred values."""


class MixedError(Exception):
    """A picture does not fit the form of those before it. The argument is a form for all."""


class Picture(NamedTuple):
    image: Image.Image
    low_bytes: Image.Image | None
    """The low bytes of a picture in 16-bit colour. `image` then holds the high bytes."""

    @property
    def depth(self) -> str:
        """The NumPy type of the pixels. Pillow opens a 16-bit PGM in its 32-bit mode."""
        mode = self.image.mode
        if self.low_bytes or "I;16" in mode or (mode, self.image.format) == ("I", "PPM"):
            return "uint16"
        return "float32" if mode in ("I", "F") else "uint8"


def form_for(picture: Picture, config: DataConfig, shared: Form | None = None) -> Form:
    """Return a form that suits this picture, and the earlier ones that `shared` suited."""
    size = picture.image.height, picture.image.width
    channels = 1 if picture.image.mode in GRAY_MODES and not (shared and shared.shape[2] > 1) else 3
    if config.size:
        size = config.size[0], config.size[1]
    elif max(size) > LARGEST_KEPT_SIDE or (shared and size != shared.shape[:2]):
        size = DEFAULT_SIDE, DEFAULT_SIDE
        channels = 3
    shape = *size, {"gray": 1, "rgb": 3, None: channels}[config.color]
    # Floats have no known white, so among others they take the others' type.
    dtype = max(picture.depth, shared.dtype if shared else "float32", key=FULL_SCALE.__getitem__)
    if shared and (shape, dtype) == (shared.shape, shared.dtype):
        return shared
    return Form(shape, config.resize, dtype, FULL_SCALE[dtype])


def size_of(path: str) -> tuple[int, int]:
    """Return a picture's width and height, which are exact up to LARGEST_KEPT_SIDE.

    An unreadable file gives zeros. It is reported later, together with any others.
    """
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        return open_picture(path).image.size
    return 0, 0


def open_picture(path: str, side: int = 0) -> Picture:
    """Decode a picture and turn it upright. A large JPEG gets only the detail for `side`."""
    if path[path.rfind(".") :].lower() not in READABLE:
        raise InputError(f"{path}: cannot read this picture format; convert it to JPEG or PNG")
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs a tenth of a small picture
            content = file.readall()
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        # Stay above LARGEST_KEPT_SIDE, so that the picture does not pass for a small one.
        image.draft(None, (max(side, LARGEST_KEPT_SIDE + 1),) * 2)
        return Picture(low_bytes=_low_bytes(image, content), image=_upright(image))
    except Image.DecompressionBombError:
        problem = f"the picture is past the limit of {MOST_PIXELS:,} pixels; shrink it"
    except UnidentifiedImageError:
        problem = "not a picture in a format that can be read"
    except Exception as error:  # Pillow's decoders report damage with many types of exception
        problem = f"broken, or not supported ({error})"
    raise InputError(f"{path}: {problem}")


def _low_bytes(image: ImageFile.ImageFile, content: bytes) -> Image.Image | None:
    """Return the low bytes of a picture in 16-bit colour, or None for any other picture.

    Pillow keeps only the high bytes, so decoding in the other byte order gives the low ones.
    """
    layout = str(image.tile[0].args if image.tile else "")
    tags = getattr(image, "tag_v2", {})
    if image.mode in GRAY_MODES or not (DEEP.search(layout) or 16 in tags.get(BITSPERSAMPLE, ())):
        return None
    match = re.search(r"(RGB[AX]?;16)(.)", layout)
    if not match or tags.get(PLANAR_CONFIGURATION) == 2:
        raise ValueError("this kind of 16-bit picture must be saved as a gray or RGB PNG")
    other_byte_order = "L" if match[2] == "B" else "B"
    mode = match[1] + other_byte_order
    low = Image.open(io.BytesIO(content), formats=FORMATS)
    low.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in low.tile
    ]
    return _upright(low)


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    if "exif" in image.info or "xmp" in image.info:
        with suppress(Exception):  # a broken tag says nothing against the pixels
            ImageOps.exif_transpose(image, in_place=True)
    return image


def pixels_of(picture: Picture, form: Form, path: str) -> NDArray[Any]:
    image = picture.image
    depth = picture.depth
    channels = form.shape[2]
    if depth != "float32" and not form.takes_light:
        raise InputError(
            f"{path}: the model was trained on arrays with values below 0, and a picture has "
            "none; give an array that is scaled as those were"
        )
    if depth != "uint8" and not (picture.low_bytes and form.dtype == "uint8"):
        bands = _bands(picture, channels)
        bands *= _factor(depth, float(bands.max()), form, path)
        if form.dtype != "uint8":
            size = form.shape[:2]
            resized = np.dstack([resize_floats(band, size, form.resize) for band in bands])
            return resized if form.dtype == "float32" else np.rint(resized.clip(0, 65535))
        image = Image.fromarray(np.rint(bands[0].clip(0, 255)).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    if image.mode != mode:
        image = (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)
    pixels = np.frombuffer(_resized(image, form).tobytes(), np.uint8).reshape(form.shape)
    return pixels if form.white == 255 else pixels.astype(np.float32) * form.white / 255


def _bands(picture: Picture, channels: int) -> NDArray[Any]:
    """Return a picture of over 8 bits, channels first. Colour is converted as at 8 bits."""
    values = np.array(picture.image, np.float64)
    if picture.image.mode == "F":
        values[~np.isfinite(values)] = 0
    if not picture.low_bytes:
        return values[None]
    bands = np.moveaxis(256 * values + np.asarray(picture.low_bytes), 2, 0)
    bands = 65535 - (65535 - bands[:3]) * (bands[3] / 65535 if len(bands) > 3 else 1)
    return np.asarray(bands if channels == 3 else (LUMA * bands).sum(0, keepdims=True))


def _factor(depth: str, peak: float, form: Form, path: str) -> float:
    """Return the factor that takes a 16-bit, 32-bit or float picture to the form's scale."""
    if depth == "uint16":
        return form.white / 65535 if form.white in WHITES and form.dtype != "uint16" else 1.0
    if form.dtype == "float32":
        return 1.0
    if peak > form.float_white * OVERSHOOT:
        whites = [white for white in WHITES if peak <= white * OVERSHOOT]
        if not whites:
            raise InputError(
                f"{path}: its values reach {peak:g}, which is brighter than the others' white; "
                "save them all in one way"
            )
        raise MixedError(replace(form, float_white=whites[0]))
    return form.white / form.float_white


def _resized(image: Image.Image, form: Form) -> Image.Image:
    size = form.shape[1], form.shape[0]
    if image.size == size:
        return image
    if form.resize == "crop":
        return ImageOps.fit(image, size, Image.Resampling.BILINEAR)
    return image.resize(size, Image.Resampling.BILINEAR)
