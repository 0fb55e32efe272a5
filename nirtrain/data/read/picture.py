"""One picture, as a person sees it."""

import io
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nirtrain.config.data import Resize
from nirtrain.data.limits import MOST_PIXELS
from nirtrain.data.read.listing import READABLE
from nirtrain.data.scaling import OVERSHOOT, WHITES
from nirtrain.errors import InputError

Shape = tuple[int, int, int]

LARGEST_OWN_SIDE = 128
GRAY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16L", "I;16B")
# Naming the formats keeps Pillow from handing a disguised file to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "TGA")
FULL_SCALE = {"uint8": 255.0, "uint16": 65535.0}


@dataclass(frozen=True)
class Form:
    """What every picture of a set is turned into."""

    shape: Shape
    resize: Resize
    dtype: str
    white: float
    """The value that an 8-bit picture's 255 becomes."""

    float_white: float = 1.0
    """What white is in the set's float and 32-bit pictures, if they go into fewer bits."""

    takes_light: bool = True
    """False for a model whose inputs were centred, which no ordinary picture is."""


class MixedError(Exception):
    """A picture does not suit the form that those before it suggested."""

    def __init__(self, form: Form) -> None:
        self.form = form


def depth_of(image: Image.Image) -> str:
    """Pillow opens a 16-bit PGM in its 32-bit mode."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def size_of(path: str) -> tuple[int, int]:
    """From its header. A file that has none fails later, when it is decoded."""
    with (
        suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        Image.open(path, formats=FORMATS) as image,
    ):
        return image.size
    return 0, 0


def open_picture(path: str, shape: Shape | None) -> Image.Image:
    """Decoded and upright; a large JPEG at no more than the detail that `shape` needs."""
    if path[path.rfind(".") :].lower() not in READABLE:
        raise InputError(f"{path}: cannot read this picture format; convert it to JPEG or PNG")
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs a tenth of a small picture
            image: Image.Image = Image.open(io.BytesIO(file.readall()), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        if max(image.size) > LARGEST_OWN_SIDE:
            # Past LARGEST_OWN_SIDE still, so that the picture does not pass for a small one.
            side = max(*(shape or (0, 0, 0))[:2], LARGEST_OWN_SIDE + 1)
            image.draft(None, (side, side))
        image.load()
        if ("exif" in image.info or "xmp" in image.info) and image.getexif().get(
            ExifTags.Base.Orientation, 1
        ) != 1:
            ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: the picture is past the limit of {MOST_PIXELS:,} pixels; shrink it"
        ) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path}: not a picture in a format that can be read; replace or remove it"
        ) from None
    except Exception as error:
        # Pillow's decoders report damage with many types of exception.
        raise InputError(f"{path}: the picture is broken ({error}); replace or remove it") from None
    return image


def pixels_of(image: Image.Image, form: Form, path: str) -> NDArray[Any]:
    channels, depth = form.shape[2], depth_of(image)
    if depth != "float32" and not form.takes_light:
        raise InputError(
            f"{path}: the model was trained on values below 0, which this picture cannot be "
            "turned into; give an array"
        )
    if depth != "uint8":
        values = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        values *= _factor(depth, float(values.max()), form, path)
        if form.dtype != "uint8":
            resized = np.asarray(_resized(Image.fromarray(values.astype(np.float32)), form))[
                ..., None
            ]
            return resized if form.dtype == "float32" else np.rint(resized.clip(0, 65535))
        image = Image.fromarray(np.rint(values.clip(0, 255)).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode != (mode := "L" if channels == 1 else "RGB"):
        image = (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)
    pixels = np.frombuffer(_resized(image, form).tobytes(), np.uint8).reshape(form.shape)
    return pixels if form.white == 255 else pixels.astype(np.float32) * form.white / 255


def _factor(depth: str, peak: float, form: Form, path: str) -> float:
    """Takes a 16-bit, 32-bit or float picture's values to the form's scale."""
    if depth == "uint16":
        return form.white / 65535 if form.white in WHITES and form.dtype != "uint16" else 1.0
    if form.dtype == "float32":
        return 1.0
    if peak > form.float_white * OVERSHOOT:
        if not (whites := [white for white in WHITES if peak <= white * OVERSHOOT]):
            raise InputError(
                f"{path}: its values reach {peak:g}, which is past white in the other pictures; "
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
