"""Finding segmentation masks among labelled pictures, such as 007.png beside 007.jpg.

A mask has the name of its picture, and few colours. It must not be used as a sample.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nirtrain.errors import InputError

MOST_COLOURS = 32
BLACK_OR_WHITE = 0.95
"""The share of nearly black or white pixels in a mask that JPEG or resizing has blurred."""

_WORD = r"(?:masks?|seg|segmentations?|gt|ground_?truths?|labels?|annotations?)"
_MASK_FOLDER = re.compile(rf"(?i)(?<=/){_WORD}/$")
_PICTURE_FOLDER = re.compile(r"(?i)(?<=/)(?:images?|imgs?|photos?|pictures?)/$")
_MASK_AFFIX = re.compile(rf"(?i)[-_. ]{_WORD}(?:[-_]?\d)?$|^{_WORD}[-_ ]")


def masks_among(paths: Sequence[str]) -> list[str]:
    """Return the masks among the pictures of one class."""
    namesakes = defaultdict(list)
    folders: dict[str, str] = {}
    for path in paths:
        folder, _, name = path.replace("\\", "/").rpartition("/")
        if folder not in folders:
            folders[folder] = _PICTURE_FOLDER.sub("", _MASK_FOLDER.sub("", f"{folder}/"))
        stem = _MASK_AFFIX.sub("", name.rpartition(".")[0])
        namesakes[folders[folder], stem].append(path)
    masks = []
    for files in namesakes.values():
        flat = [file for file in files if _is_flat(file)] if len(files) > 1 else []
        if len(flat) < len(files):
            masks += flat
    return masks


def _is_flat(path: str) -> bool:
    """Return whether a picture has few colours. An unreadable one is reported when it is read."""
    from PIL import Image

    from nirtrain.data.read.picture import open_picture

    try:
        with warnings.catch_warnings(action="ignore"):
            image = open_picture(path).image.resize((64, 64), Image.Resampling.NEAREST)
    except InputError:
        return False
    pixels = np.asarray(image).reshape(64 * 64, -1)
    if image.mode in ("L", "RGB") and ((pixels < 16) | (pixels > 239)).mean() > BLACK_OR_WHITE:
        return True
    colours = np.ascontiguousarray(pixels).view(f"V{pixels[0].nbytes}")
    return len(np.unique(colours)) <= MOST_COLOURS
