"""Turns a failure in a user's function into a short error at the user's line."""

import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import Any

from nirtrain.config.formulas import Formula
from nirtrain.errors import FormulaError, Key, NirtrainError, SettingError


def file_of(function: Callable[..., Any]) -> str:
    """Return the path of the file that defines a function."""
    path: str = inspect.unwrap(function).__code__.co_filename
    return path


def place_of(function: Callable[..., Any]) -> str:
    """Return the file and the first line of a function, as in "mine.py:4"."""
    return f"{_shown(file_of(function))}:{inspect.unwrap(function).__code__.co_firstlineno}"


def described(error: BaseException, path: str, otherwise: str) -> str:
    """Return the error, after the last line of the file at `path` that led to it."""
    frames = walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    place = f"{_shown(path)}:{lines[-1]}" if lines else otherwise
    if isinstance(error, FormulaError):
        return f"{place}: {error}"
    text = f"{place}: {type(error).__name__}: {error}"
    if isinstance(error, AttributeError | TypeError) and re.search(r"\bValue\b", str(error)):
        return f"{text}; docs/reference/formulas.md lists what a value can do"
    return text


@contextmanager
def blaming(formula: Formula, key: Key) -> Iterator[None]:
    """Blame any failure inside on the function that the config names at `key`."""
    try:
        yield
    except (NirtrainError, MemoryError):
        raise
    except Exception as error:
        if formula.is_built_in:
            raise
        function = type(formula).function
        raise SettingError(key, described(error, file_of(function), place_of(function))) from error


def _shown(path: str) -> str:
    """Shorten a path that lies below the working directory."""
    return path.removeprefix(f"{Path.cwd()}{os.sep}")
