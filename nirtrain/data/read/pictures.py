"""Pictures as a person sees them, decoded in parallel."""

import io
import math
import os
import unicodedata
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nirtrain.config.data import DataConfig, Resize
from nirtrain.data.cells import Column, Frame
from nirtrain.data.limits import MOST_PIXELS, check_memory
from nirtrain.data.preprocessing import Inputs
from nirtrain.data.read.listing import READABLE, Split, pictures, split_folders, subfolders
from nirtrain.data.scaling import OVERSHOOT, WHITES, check_scale
from nirtrain.errors import InputError
from nirtrain.progress import Advance, Progress

Shape = tuple[int, int, int]

DEFAULT_SIDE = 64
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


class _MixedError(Exception):
    """A picture does not suit the form that those before it suggested."""

    def __init__(self, form: Form) -> None:
        self.form = form


def read_class_folders(
    roots: Sequence[Path],
    split: Split,
    config: DataConfig,
    known: Inputs | None,
    progress: Progress,
) -> tuple[Frame, NDArray[Any], list[str]]:
    """A frame of the labels, the pixels, and notes on what was left out."""
    paths: list[str] = []
    names: dict[str, int] = {}
    codes: list[int] = []
    notes = []
    for root in roots:
        folder = _split_folder(root, split)
        if loose := pictures(folder, deep=False):
            notes.append(f"{folder.name}: left out {_counted(loose)} in no class folder")
        if split == "train" and folder != root:
            notes += _unused_folders(root)
        for class_folder in subfolders(folder):
            if found := pictures(class_folder):
                name = os.fsencode(class_folder.name).decode(errors="replace")
                name = unicodedata.normalize("NFC", name)  # a Mac spells accents another way
                paths += found
                codes += [names.setdefault(name, len(names))] * len(found)
    if not paths:
        raise _no_classes(roots[0])
    with progress.task("reading", len(paths), "pictures") as advance:
        inputs = (
            read_for_model(paths, known, advance) if known else _read_new(paths, config, advance)
        )
    labels = Column.of_words("label", np.array(codes, np.int32), list(names))
    return Frame(str(roots[0]), [labels], paths.__getitem__), inputs, notes


def _unused_folders(root: Path) -> list[str]:
    """A note for each folder of pictures beside the splits, such as an unlabelled `test/`."""
    used = {root / path.relative_to(root).parts[0] for path in split_folders(root).values()}
    return [
        f"{root.name}: left out {_counted(found)} in {folder.name}/, which is not a split with "
        "class folders"
        for folder in subfolders(root)
        if folder not in used and (found := pictures(folder))
    ]


def _counted(paths: Sequence[str]) -> str:
    return f"{len(paths):,} picture{'s' * (len(paths) > 1)}"


def _split_folder(root: Path, split: Split) -> Path:
    if not root.is_dir():
        raise _no_classes(root)
    held = split_folders(root)
    order: tuple[Split, ...] = (split, "test", "validation", "train")
    return next((held[name] for name in order if name in held), root)


def _no_classes(root: Path) -> InputError:
    return InputError(
        f"{root}: found no class folders with pictures; give a folder laid out like cat/1.jpg, "
        "dog/2.jpg. `nirtrain init` finds the array files in a folder, and `nirtrain predict` "
        "takes pictures that have no labels"
    )


def read_for_model(paths: Sequence[str], known: Inputs, advance: Advance) -> NDArray[Any]:
    """Pictures at the size and on the scale of a model's training data."""
    if known.shape[2] not in (1, 3):
        raise InputError(
            f"{paths[0]}: the model was trained on arrays of shape {known.shape}, which a picture "
            "cannot be turned into; give an array"
        )
    dtype = known.dtype if FULL_SCALE.get(known.dtype) == known.white else "float32"
    form = Form(
        known.shape, known.resize, dtype, known.white, takes_light=known.low > -known.high / 4
    )
    if known.dtype == "uint16":
        form = replace(form, dtype="uint16")
    pixels = _read_all(paths, form, advance, None)
    check_scale(pixels, paths[0], known)
    return pixels


def _read_new(paths: Sequence[str], config: DataConfig, advance: Advance) -> NDArray[Any]:
    with warnings.catch_warnings(action="ignore"):
        first = _open(paths[0], None)
    dtype = _depth(first)
    form = Form(_shape_for(first, config), config.resize, dtype, FULL_SCALE.get(dtype, 0.0))
    return _read_all(paths, form, advance, config)


def _read_all(
    paths: Sequence[str], form: Form, advance: Advance, config: DataConfig | None
) -> NDArray[Any]:
    """Assume that all are like the first, and start again if one is not: files open only once."""
    while True:
        try:
            return _read(paths, form, advance, config)
        except _MixedError as mixed:
            form = mixed.form


def _depth(image: Image.Image) -> str:
    """Pillow opens a 16-bit PGM in its 32-bit mode."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def _suited(form: Form, image: Image.Image, config: DataConfig) -> Form:
    """For a new set. Floats have no known white, so among others they take the others' type."""
    depths = {form.dtype, _depth(image)}
    dtype = next(depth for depth in ("uint16", "uint8", "float32") if depth in depths)
    shape = _shape_for(image, config, form.shape)
    if (shape, dtype) == (form.shape, form.dtype):
        return form
    return replace(form, shape=shape, dtype=dtype, white=FULL_SCALE.get(dtype, 0.0))


def _shape_for(image: Image.Image, config: DataConfig, shared: Shape | None = None) -> Shape:
    """The shape that suits this picture and those before it, which suited `shared`."""
    size = image.height, image.width
    channels = 1 if image.mode in GRAY_MODES else 3
    if config.size:
        size = config.size[0], config.size[1]
    elif max(size) > LARGEST_OWN_SIDE or (shared and size != shared[:2]):
        size, channels = (DEFAULT_SIDE, DEFAULT_SIDE), 3
    channels = max(channels, shared[2] if shared else 1)
    return *size, {"gray": 1, "rgb": 3, None: channels}[config.color]


def _read(
    paths: Sequence[str], form: Form, advance: Advance, config: DataConfig | None
) -> NDArray[Any]:
    """With a `config`, the form is a guess that any picture may overturn."""
    size = len(paths) * math.prod(form.shape) * np.dtype(form.dtype).itemsize
    check_memory(paths[0], size, "set a smaller data.size")
    pixels = np.empty((len(paths), *form.shape), form.dtype)
    step = min(256, len(paths) // 64 + 1)

    def fill(start: int) -> int:
        run = paths[start : start + step]
        for index, path in enumerate(run, start):
            image = _open(path, form.shape)
            if config and (suited := _suited(form, image, config)) is not form:
                raise _MixedError(suited)
            pixels[index] = _pixels(image, form, path)
        return len(run)

    # Tiny files are read in the interpreter, where threads only get in each other's way.
    tiny = sum(Path(path).stat().st_size for path in paths[:8] if Path(path).exists()) < 8 * 6000
    pool = ThreadPoolExecutor(1 if tiny else min(32, os.cpu_count() or 1))
    done = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            for count in pool.map(fill, range(0, len(paths), step)):
                done += count
                advance(count)
    except _MixedError:
        advance(-done)
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return pixels


def _open(path: str, shape: Shape | None) -> Image.Image:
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


def _pixels(image: Image.Image, form: Form, path: str) -> NDArray[Any]:
    channels, depth = form.shape[2], _depth(image)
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
        raise _MixedError(replace(form, float_white=whites[0]))
    return form.white / form.float_white


def _resized(image: Image.Image, form: Form) -> Image.Image:
    size = form.shape[1], form.shape[0]
    if image.size == size:
        return image
    if form.resize == "crop":
        return ImageOps.fit(image, size, Image.Resampling.BILINEAR)
    return image.resize(size, Image.Resampling.BILINEAR)
