"""The file that `--out` names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nirtrain.errors import InputError
from nirtrain.files import replacing, writing

IsOwn = Callable[[Path], bool]
"""A test of whether an existing file was written by the command that is about to replace it."""


def marked(mark: bytes, within: int) -> IsOwn:
    """Return a test of whether a file has `mark` in its first `within` bytes."""

    def has_mark(path: Path) -> bool:
        with path.open("rb") as file:
            return mark in file.read(within)

    return has_mark


@dataclass(frozen=True)
class Destination:
    """An output file, which replaces another only with `force`, or if this command wrote that.

    This is checked on construction, before the work, and again when the work is done.
    """

    path: Path
    force: bool = False
    is_own: IsOwn | None = None
    option: str = "--out"

    def __post_init__(self) -> None:
        self._check()

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        target = self.path.resolve()
        with writing(self.path):
            target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            yield partial
            self._check()

    def write(self, content: bytes) -> None:
        with self.replacing() as partial:
            partial.write_bytes(content)

    def _check(self) -> None:
        path = self.path
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file; name one with {self.option}")
        if self.force or not path.exists() or not path.stat().st_size:
            return
        if not (self.is_own and self.is_own(path)):
            other = (
                ", and has been changed or was not written by this command" if self.is_own else ""
            )
            raise InputError(
                f"{path} exists{other}; name another file with {self.option}, "
                "or replace it with --force"
            )
