"""Runs the files that `--plugin` names. Nothing else in the package runs a user's code."""

import runpy
import sys
from collections.abc import Iterable
from pathlib import Path

from nirtrain.config.formulas import Formula
from nirtrain.errors import InputError, NirtrainError
from nirtrain.plugins.blame import described, file_of, place_of
from nirtrain.plugins.registry import KINDS, refusal

Defined = dict[tuple[str, str], type[Formula]]

loaded: list[Path] = []
"""The files of the latest command, as typed: for its workers, and the commands that it suggests."""


def load_files(paths: Iterable[Path]) -> None:
    """Run each file once. Two of them may not give one name to different functions."""
    loaded.clear()
    earlier: Defined = {}
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: no such file; --plugin takes the path of a Python file")
        if any(map(path.samefile, loaded)):
            continue
        loaded.append(path)
        before = _defined()
        _run(path.resolve(), path)
        new = {key: section for key, section in _defined().items() if before.get(key) != section}
        for kind, name in new.keys() & earlier.keys():
            first = earlier[kind, name].function
            second = new[kind, name].function
            if Path(file_of(first)).resolve() != Path(file_of(second)).resolve():
                problem = f'{place_of(first)} also defines the {kind} "{name}"; rename one'
                raise refusal(second, problem)
        earlier |= new


def _defined() -> Defined:
    return {(base.noun, name): each for base in KINDS for name, each in base.defined.items()}


def _run(path: Path, as_typed: Path) -> None:
    # The file may import its neighbours. They come last, so that none hides an installed package.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Python trusts cached bytecode if a file's size and second of change match, so keep none.
    setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        runpy.run_path(str(path), run_name=f"nirtrain_plugin_{len(loaded)}")
    except NirtrainError:
        raise
    except Exception as error:
        place = str(as_typed)
        if isinstance(error, SyntaxError) and error.filename == str(path):
            raise InputError(f"{place}:{error.lineno}: SyntaxError: {error.msg}") from error
        raise InputError(described(error, str(path), place)) from error
    finally:
        sys.dont_write_bytecode = setting
