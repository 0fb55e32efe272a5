"""The one file that `report` or `export` writes."""

from dataclasses import dataclass
from pathlib import Path

from nirtrain.errors import InputError
from nirtrain.runs.files import write_whole, writing


@dataclass(frozen=True)
class Destination:
    path: Path

    @classmethod
    def checked(cls, path: Path, suffix: str, signature: bytes) -> "Destination":
        """Only a file of the same kind is replaced, so a slip cannot cost data or a run."""
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file; name one with --out, such as out{suffix}")
        if path.exists() and path.resolve().suffix.lower() != suffix:
            with path.open("rb") as file:
                if file.read(len(signature)) not in (b"", signature):
                    raise InputError(
                        f"{path} holds something else, which is not overwritten; "
                        f"name a new file or a {suffix} file with --out"
                    )
        return cls(path)

    def write(self, content: bytes) -> None:
        target = self.path.resolve() if self.path.is_symlink() else self.path
        with writing(self.path):
            target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, content)
