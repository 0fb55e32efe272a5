"""A set of pictures in one form, decoded in parallel."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.kinds.tensor import Tensor, check_scale
from nirtrain.data.limits import check_memory
from nirtrain.data.read.picture import Form, MixedError, form_for, open_picture, pixels_of
from nirtrain.data.read.picture_cache import PictureCache
from nirtrain.errors import InputError
from nirtrain.progress import Advance

SMALLEST_CACHED = 2**24
BLOCK_BYTES = 2**21
MOST_NAMED = 10


class UnreadableError(InputError):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(problems)
        self.paths = set(problems)

    def __str__(self) -> str:
        named = "\n".join([*self.args[0].values()][:MOST_NAMED])
        return (
            f"{named}\n{len(self.paths):,} of the pictures cannot be read; replace or remove them, "
            "or set data.skip_unreadable: true"
        )


def read_pictures(
    paths: Sequence[str], config: DataConfig, tensor: Tensor | None, advance: Advance, cached: bool
) -> NDArray[Any]:
    """Decode pictures into the form of a model's `tensor`, or else into one that suits them.

    If `cached`, a large set is kept in a file, and mapped into memory.
    """
    cache = PictureCache(paths) if cached else None
    if not tensor:
        return _read_all(paths, config, advance, cache)
    if tensor.shape[2] not in (1, 3):
        raise InputError(
            f"{paths[0]}: the model was trained on arrays of shape {tensor.shape}, which a picture "
            "cannot be turned into; give an array"
        )
    is_whole = tensor.dtype == "uint16" or (tensor.dtype, tensor.white) == ("uint8", 255)
    dtype = tensor.dtype if is_whole else "float32"
    takes_light = tensor.low > -tensor.high / 4
    form = Form(tensor.shape, tensor.resize, dtype, tensor.white, takes_light=takes_light)
    pixels = _read_all(paths, form, advance, cache)
    check_scale(pixels, paths[0], tensor)
    return pixels


def _read_all(
    paths: Sequence[str], given: Form | DataConfig, advance: Advance, cache: PictureCache | None
) -> NDArray[Any]:
    """Decode all pictures into the given form, or into one that is chosen under a config.

    The first picture chooses that form. If a later one does not fit it, decoding starts again.
    """
    config = None if isinstance(given, Form) else given
    choices = (config.size, config.color) if config else None
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):
                form = given if isinstance(given, Form) else form_for(open_picture(paths[0]), given)
                size = len(paths) * math.prod(form.shape) * np.dtype(form.dtype).itemsize
                if cache and size >= SMALLEST_CACHED:
                    pixels = cache.find(form, choices)
                    if pixels is not None:
                        advance(len(paths))
                        return pixels
                    blocks = _decoded(paths, form, advance, config)
                    pixels = cache.fill(form, choices, size, blocks)
                    if pixels is not None:
                        return pixels
                check_memory(paths[0], size, "set a smaller data.size, or make room for the cache")
                pixels = np.empty((len(paths), *form.shape), form.dtype)
                done = 0
                for block in _decoded(paths, form, advance, config):
                    pixels[done : done + len(block)] = block
                    done += len(block)
                return pixels
        except MixedError as mixed:
            [given] = mixed.args
        except InputError as error:
            with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor() as pool:
                tries = {x: pool.submit(lambda x: open_picture(x).depth, x) for x in paths}
            errors = {path: attempt.exception() for path, attempt in tries.items()}
            problems = {path: str(found) for path, found in errors.items() if found}
            raise (UnreadableError(problems) if problems else error) from None


def _decoded(
    paths: Sequence[str], form: Form, advance: Advance, config: DataConfig | None
) -> Iterator[NDArray[Any]]:
    """Yield the pixels of a few pictures at a time.

    With a `config`, the form is a guess, and a picture that does not fit it raises `MixedError`.
    """
    step = min(256, len(paths) // 64, BLOCK_BYTES // math.prod(form.shape)) + 1

    def decode(start: int) -> NDArray[Any]:
        run = paths[start : start + step]
        block = np.empty((len(run), *form.shape), form.dtype)
        for index, path in enumerate(run):
            picture = open_picture(path, max(form.shape[:2]))
            suited = form_for(picture, config, form) if config else form
            if suited is not form:
                raise MixedError(suited)
            block[index] = pixels_of(picture, form, path)
        return block

    # Tiny files are read in the interpreter, where threads only get in each other's way.
    tiny = sum(Path(path).stat().st_size for path in paths[:8] if Path(path).exists()) < 8 * 6000
    pool = ThreadPoolExecutor(1 if tiny else min(32, os.cpu_count() or 1))
    starts = range(0, len(paths), step)
    done = 0
    try:
        # Work in rounds, or a slow disk would leave the whole set waiting in memory.
        for first in range(0, len(starts), 128):
            for block in pool.map(decode, starts[first : first + 128]):
                done += len(block)
                advance(len(block))
                yield block
    except MixedError:
        advance(-done)
        raise
    finally:
        pool.shutdown(cancel_futures=True)
