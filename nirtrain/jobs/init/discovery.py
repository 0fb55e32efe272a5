"""Finding the sources in a folder, and the pictures in a table, by their usual names."""

import re
from pathlib import Path

from nirtrain.config.data import ArrayPair, Source
from nirtrain.data.read.listing import PICTURES, subfolders
from nirtrain.data.read.named_pictures import file_names, folders_near, folders_with
from nirtrain.data.read.sources import kind_of
from nirtrain.data.read.table import Table
from nirtrain.errors import InputError

_ARRAY = re.compile(r"(?i)(\.npy|ubyte|\.idx)(\.gz)?$")
_INPUTS = re.compile(r"(?i)(?<![a-z])(images?|imgs|inputs|features|data|x|idx3)(?![a-z])")
_LABELS = re.compile(r"(?i)(?<![a-z])(labels?|targets?|y|idx1)(?![a-z])")
_TEST = re.compile(r"(?i)test|t10k")
_PICTURE_TABLE = re.compile(r"(?i).*(train|labels).*\.(csv|tsv|parquet|xlsx)")
_NO_CLASS = re.compile(r"(?i)train|test|val|image|img|picture|photo")
_VALIDATION = re.compile(r"(?i)(?<![a-z])val(id|idation)?(?![a-z])")
FIRST_COLUMNS = 3
"""The number of leading columns in which cells may name pictures without a file suffix."""


def discover(path: Path, labels: Path | None) -> dict[str, Source]:
    """Return the `train` source at a path, and `validation` and `test` if they are there."""
    kind = kind_of(path)
    if labels:
        kind_of(labels)
        return {"train": ArrayPair(inputs=path, labels=labels)}
    if kind == "array":
        if pair := _pairs(_files(path.parent)).get(path.name):
            return {"train": pair}
        raise InputError(f"{path}: an array needs its labels; name their file with --labels")
    if not path.is_dir() or kind == "table":
        return {"train": path}
    files = _files(path)
    found: dict[str, Source] = {}
    for name, pair in _pairs(files).items():
        if found.setdefault(_split(name), pair) != pair:
            raise InputError(f"{path}: holds several data sets; name the inputs file of one")
    batches = [file for file in files if file.suffix.lower() == ".bin"]
    for split in dict.fromkeys(_split(file.name) for file in batches):
        found.setdefault(split, [file for file in batches if _split(file.name) == split])
    if "train" in found:
        return found
    tables = [file for file in files if _PICTURE_TABLE.fullmatch(file.name)]
    folders = subfolders(path)
    if tables and all(_NO_CLASS.search(x.name) and not subfolders(x) for x in folders):
        raise InputError(f"{path}: has no class folders; name its table, {tables[0]}")
    if files and not folders and kind_of(files[0]) != "images":
        raise InputError(f"{path}: has no class folders or arrays; name a file, such as {files[0]}")
    return {"train": path}


def picture_column(table: Table, stated: Path | None) -> int | None:
    """Return the column whose cells name pictures near the table, if there is one."""
    frame = next(table.frames(range(len(table.names))))
    folders = [stated] if stated else folders_near(table)
    for index, column in enumerate(frame.columns):
        names = file_names(column.take(slice(20)))
        # In a wide table, bare numbers that match some pictures' names are a coincidence.
        is_number = names[0].removesuffix(".0").isdigit()
        is_id = (len(table.names) if is_number else index + 1) <= FIRST_COLUMNS
        has_suffix = names[0].lower().endswith(PICTURES)
        is_likely = (is_id or has_suffix) and len(set(names)) > 0.75 * len(names)
        # A table of only file names and labels is about pictures, even if the files are missing.
        if is_likely and ((has_suffix and len(table.names) == 2) or folders_with(names, folders)):
            return index
    return None


def _files(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if path.is_file() and path.name[0] != "."]
    return sorted(files, key=lambda path: path.name)  # Windows would order paths without case


def _split(name: str) -> str:
    if _TEST.search(name):
        return "test"
    return "validation" if _VALIDATION.search(name) else "train"


def _pairs(files: list[Path]) -> dict[str, ArrayPair]:
    """Pair the arrays whose names differ as `images` and `labels` do, by the inputs' name."""
    arrays = [file for file in files if _ARRAY.search(file.name)]
    # If a file is there both compressed and not, prefer the one that can be read in place.
    arrays = [file for file in arrays if file.suffix != ".gz" or file.with_suffix("") not in arrays]

    def stem(file: Path) -> str:
        return _LABELS.sub("", _INPUTS.sub("", file.name.removesuffix(".gz")))

    labels = {stem(file): file for file in arrays if _LABELS.search(file.name)}
    return {
        file.name: ArrayPair(inputs=file, labels=labels[stem(file)])
        for file in arrays
        if stem(file) in labels and not _LABELS.search(file.name)
    }
