"""Pictures as a person sees them, decoded in parallel."""

import io
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, Frame
from nirtrain.data.limits import MOST_PIXELS, check_memory
from nirtrain.data.listing import READABLE, Split, pictures, split_folders, subfolders
from nirtrain.data.preprocessing import Inputs
from nirtrain.errors import InputError
from nirtrain.progress import Advance, Progress

Shape = tuple[int, int, int]

DEFAULT_SIDE = 64
LARGEST_OWN_SIDE = 128
GRAY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16L", "I;16B")
# Naming the formats keeps Pillow from handing a disguised file to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "TGA")


class _MixedError(Exception):
    """A picture is not of the size or the colour that the first one suggested."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape


def read_class_folders(
    roots: Sequence[Path],
    split: Split,
    config: DataConfig,
    known: Inputs | None,
    progress: Progress,
) -> tuple[Frame, Column, NDArray[Any]]:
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
                paths += found
                codes += [names.setdefault(name, len(names))] * len(found)
    if not paths:
        raise _no_classes(roots[0])
    with progress.task("reading", len(paths), "pictures") as advance:
        inputs = (
            read_for_model(paths, known, advance) if known else _read_new(paths, config, advance)
        )
    labels = Column.of_words("label", np.array(codes, np.int32), list(names))
    return Frame(str(roots[0]), [labels], paths.__getitem__, notes=notes), labels, inputs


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
    if known.shape[2] not in (1, 3) or known.low < 0:
        raise InputError(
            f"{paths[0]}: the model was trained on arrays of shape {known.shape} with values from "
            f"{known.low:g} to {known.high:g}, which a picture cannot be turned into; give an array"
        )
    pixels = _read(paths, known.shape, advance)
    if (16 if known.dtype == "uint8" else 127) < known.high <= 255:
        return pixels
    # White was another number in the training arrays, such as 1.
    white = 65535 if known.dtype == "uint16" and known.high > 32767 else known.high
    return pixels.astype(np.float32) * white / 255


def _read_new(paths: Sequence[str], config: DataConfig, advance: Advance) -> NDArray[np.uint8]:
    """Assume that all are like the first, and start again if one is not: files open only once."""
    with warnings.catch_warnings(action="ignore"):
        shape = _shape_for(_open(paths[0], None), config)
    while True:
        try:
            return _read(paths, shape, advance, config)
        except _MixedError as mixed:
            shape = mixed.shape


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
    paths: Sequence[str], shape: Shape, advance: Advance, config: DataConfig | None = None
) -> NDArray[np.uint8]:
    """With a `config`, the shape is a guess that any picture may overturn."""
    check_memory(paths[0], len(paths) * shape[0] * shape[1] * shape[2], "set a smaller data.size")
    pixels = np.empty((len(paths), *shape), np.uint8)
    step = min(256, len(paths) // 64 + 1)

    def fill(start: int) -> int:
        run = paths[start : start + step]
        for index, path in enumerate(run, start):
            image = _open(path, shape)
            if config and (suited := _shape_for(image, config, shape)) != shape:
                raise _MixedError(suited)
            pixels[index] = np.frombuffer(_fitted(image, shape).tobytes(), np.uint8).reshape(shape)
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


def _fitted(image: Image.Image, shape: Shape) -> Image.Image:
    height, width, channels = shape
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float64))
        top = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / top, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode != (mode := "L" if channels == 1 else "RGB"):
        image = image.convert(mode)
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return image
