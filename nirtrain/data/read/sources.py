"""Any source, in files or in memory, as a table of named columns.

A folder of pictures is a column of files and one of labels; an array is a column of tensors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import ArrayPair, DataConfig, InMemory, Source
from nirtrain.data.cells import Frame, PictureColumn, TensorColumn, repeated
from nirtrain.data.kinds.tensor import check_scale
from nirtrain.data.limits import check_memory
from nirtrain.data.read import binary, names
from nirtrain.data.read.arrays import as_array, as_labels, check_finite, laid_out
from nirtrain.data.read.class_folders import list_class_folders
from nirtrain.data.read.listing import Split, is_picture, pictures, split_folders, table_parts
from nirtrain.data.read.names import listed
from nirtrain.data.read.objects import are_records, check_count, has_named_columns, labelled_table
from nirtrain.data.read.respelling import unify_spellings
from nirtrain.data.read.table import Table
from nirtrain.errors import InputError, SettingError

if TYPE_CHECKING:
    from nirtrain.data.schema import Schema

Kind = Literal["array", "npz", "cifar", "images", "table"]


def open_source(
    source: Source, split: Split, config: DataConfig, schema: "Schema | None" = None
) -> Table:
    """Open a source with its labels, as one table.

    Keys such as `data.header` describe only the training source. For others they break ties.
    """
    first, *others = open_parts(source, split, config, schema, binds=split == "train")
    if not others:
        return first
    parts = [(table, names.line_up(table, first.names, first.named)) for table in (first, *others)]
    shared = [name for name in first.names if all(name in found for _, found in parts)]
    if schema is None:
        for table, found in parts:
            names.require(table, first.names, found)

    categories = {names.find_column(shared, key) for key in config.categorical}

    def pieces() -> Iterator[Frame]:
        wanted = [(table, [found[name] for name in shared]) for table, found in parts]
        if schema is None and categories:
            files = [table.frame(columns) for table, columns in wanted]
            yield from unify_spellings(files, [at for at in categories if at is not None])
        else:
            for table, columns in wanted:
                yield from table.frames(columns)
        for table, _ in parts:
            notes.extend(note for note in table.notes if note not in notes)

    notes: list[str] = []
    if first.tensor is not None:
        _check_alike([next(table.frames([first.tensor])) for table, _ in parts])
    return replace(first, names=shared, pieces=pieces, notes=notes, typed_by_hand=False)


def open_parts(
    source: Source, split: Split | None, config: DataConfig, schema: "Schema | None", binds: bool
) -> Iterator[Table]:
    """Yield a table for each file of a source. If `split` is None, labels are not sought."""
    tables: Any
    if isinstance(source, InMemory):
        tables = [_in_memory(source.data, split, config, schema)]
    elif isinstance(source, ArrayPair):
        _check_suits("array", source.inputs, config, schema)
        labels = binary.read_array(source.labels), str(source.labels)
        tables = [_arrays(binary.read_array(source.inputs), source.inputs, labels, config, schema)]
    elif (kind := source_kind(source)) == "images":
        _check_suits(kind, paths_of(source)[0], config, schema)
        skip_masks = config.skip_masks
        if schema and split == "train":
            skip_masks = bool(skip_masks)  # a run that has begun keeps the samples that it had
        tables = [_picture_files(paths_of(source), split, skip_masks)]
    else:
        tables = (_file(path, kind, split, config, schema, binds) for path in paths_of(source))
    for table in tables:
        table = replace(table, binds=binds)
        yield with_pictures(table, config) if table.has_cells else table


def with_pictures(table: Table, config: DataConfig) -> Table:
    """Return the table with the column that `data.pictures` names as a column of pictures."""
    if config.pictures is None:
        return table
    from nirtrain.data.read.named_pictures import picture_folder

    at = names.configured_column(table.names, config.pictures, ("pictures",), table.origin)

    @cache
    def folder() -> Path:
        column = next(table.frames([at])).columns[0]
        found = picture_folder(table, column, config.picture_folder, table.binds)
        table.note(f"its pictures are in {found}")
        return found

    def pieces() -> Iterator[Frame]:
        for frame in table.frames(range(len(table.names))):
            columns = list(frame.columns)
            columns[at] = PictureColumn(columns[at], repeated(folder(), len(frame)))
            yield replace(frame, columns=columns)

    return replace(table, pieces=pieces, tensor=at, typed_by_hand=False)


def kind_of(path: Path) -> Kind:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return "table" if table_parts(path) else "images"
    if is_picture(path):
        return "images"
    if not path.is_file():
        raise InputError(f"{path}: not a regular file; save the data to a file and name that")
    if binary.is_array_file(path) or path.suffix.lower() == ".npy":
        return "array"
    suffixes: dict[str, Kind] = {".npz": "npz", ".bin": "cifar"}
    return suffixes.get(path.suffix.lower(), "table")


def source_kind(source: Source) -> Kind:
    """Return the kind of a source's files, which must all be of one kind."""
    first, *others = paths_of(source)
    kind = kind_of(first)
    for path in others:
        if kind_of(path) != kind and not isinstance(source, ArrayPair):
            raise InputError(
                f"{path}: not the same kind of data as {first}; list files of one kind"
            )
    return kind


def paths_of(source: Source) -> list[Path]:
    if isinstance(source, InMemory):
        return []
    if isinstance(source, ArrayPair):
        return [source.inputs, source.labels]
    return [source] if isinstance(source, Path) else source


def included_splits(source: Source) -> set[Split]:
    """Return the splits that a source holds by name, such as `test/` or `x_test`."""
    if not isinstance(source, Path):
        return set()
    if source.is_dir():
        return set(split_folders(source))
    return set(binary.archive_splits(source)) if kind_of(source) == "npz" else set()


def _check_suits(kind: Kind, where: object, config: DataConfig, schema: "Schema | None") -> None:
    if schema is None:
        return
    if kind == "table":
        suits = not schema.tensor or config.pictures is not None
    else:
        suits = not schema.columns and (kind != "images" or schema.is_image)
    if not suits:
        wanted = "images" if schema.is_image else "an array"
        if schema.columns:
            wanted = f"a table with {listed([column.name for column in schema.inputs])}"
        found = {"table": "a table", "images": "images"}.get(kind, "an array")
        raise InputError(f"{where}: this reads as {found}, but the model takes {wanted}")


def _file(
    path: Path,
    kind: Kind,
    split: Split | None,
    config: DataConfig,
    schema: "Schema | None",
    binds: bool,
) -> Table:
    _check_suits(kind, path, config, schema)
    if kind == "table":
        from nirtrain.data.read.formats import open_table

        return open_table(path, config, names.expectation(config, schema, binds))
    if kind == "cifar":
        images, classes = binary.read_cifar(path)
        config = config.model_copy(update={"channels": "last"})
        return _arrays(images, path, split and (classes, str(path)), config, schema)
    if kind == "npz":
        x, y = binary.archived_pair(path, split)
        labels = (binary.read_archived(path, y), f"{path} ({y})") if y else None
        return _arrays(binary.read_archived(path, x), f"{path} ({x})", labels, config, schema)
    if split:
        raise InputError(
            f"{path}: an array needs its labels; in a config write "
            "{inputs: FILE, labels: FILE}, and on the command line add --labels FILE"
        )
    return _arrays(binary.read_array(path), path, None, config, schema)


def _in_memory(
    data: Any, split: Split | None, config: DataConfig, schema: "Schema | None"
) -> Table:
    if data is None and split:
        raise SettingError(
            ("data", split),
            "this data came from Python, and was not saved; give the same data again, as in "
            "nirtrain.load(folder, data=frame)",
        )
    inputs, labels = data if split and isinstance(data, tuple) and len(data) == 2 else (data, None)
    if hasattr(type(inputs), "toarray"):
        raise InputError("inputs: a sparse matrix cannot be read; give its .toarray()")
    if schema is None:
        is_table = labels is None or has_named_columns(inputs) or _has_words_or_missing(inputs)
    else:
        has_names = has_named_columns(inputs) or are_records(inputs)
        is_table = bool(schema.columns) or (config.pictures is not None and has_names)
    if is_table:
        return labelled_table(inputs, labels)
    if split and labels is None:
        raise InputError("inputs: the model takes arrays; give a pair, (inputs, labels)")
    given = None if labels is None else (as_array(labels, "labels"), "labels")
    return _arrays(as_array(inputs, "inputs"), "inputs", given, config, schema)


def _has_words_or_missing(rows: Any) -> bool:
    if np.ma.is_masked(rows) and rows.ndim == 2:
        return True
    array = as_array(rows, "inputs")
    has_missing = array.dtype.kind == "f" and array.ndim == 2 and bool(np.isnan(array).any())
    return has_missing or array.dtype.kind not in "buif"


def _arrays(
    inputs: NDArray[Any],
    origin: object,
    labels: tuple[NDArray[Any], str] | None,
    config: DataConfig,
    schema: "Schema | None",
) -> Table:
    """Return a table of an array of inputs. `labels` is an array and the name of its origin."""
    tensor = schema.tensor if schema else None
    where = labels[1] if labels else str(origin)
    columns = [as_labels(*labels)] if labels else []
    samples = TensorColumn("inputs", *laid_out(inputs, str(origin), config, tensor))
    check_finite(samples.array, str(origin))
    for column in columns:
        check_count(len(samples), len(column), str(origin), where)
    if tensor:
        check_scale(samples.array, str(origin), tensor)
    return _of_tensors(Frame(where, [samples, *columns], lambda row: f"{where}, index {row}"), [])


def _picture_files(roots: Sequence[Path], split: Split | None, skip_masks: bool | None) -> Table:
    if split:
        labels, files, notes = list_class_folders(roots, split, skip_masks)
        columns = [PictureColumn.of_paths(files), *labels.columns]
        return _of_tensors(replace(labels, columns=columns), notes)
    files = []
    for root in roots:
        found = pictures(root) if root.is_dir() else [str(root)]
        if not found:
            raise InputError(f"{root}: found no pictures in this folder or below it")
        files += found
    return _of_tensors(Frame(str(roots[0]), [PictureColumn.of_paths(files)], files.__getitem__), [])


def _of_tensors(frame: Frame, notes: list[str]) -> Table:
    return Table(
        origin=frame.origin,
        names=[column.name for column in frame.columns],
        named=True,
        pieces=[frame].__iter__,
        notes=notes,
        has_cells=False,
        tensor=0,
        targets=range(1, len(frame.columns)),
    )


def _check_alike(frames: Sequence[Frame]) -> None:
    arrays = [c.array for f in frames for c in f.columns if isinstance(c, TensorColumn)]
    for frame, array in zip(frames, arrays, strict=False):
        if (array.shape[1:], array.dtype) != (arrays[0].shape[1:], arrays[0].dtype):
            raise InputError(
                f"{frame.origin}: its samples are {array.dtype} of shape {array.shape[1:]}, but "
                f"the first file's are {arrays[0].dtype} of shape {arrays[0].shape[1:]}; "
                "give all files the same type and shape"
            )
    advice = "save the samples as one .npy file, which is read in place"
    check_memory(frames[0].origin, 2 * sum(array.nbytes for array in arrays), advice)
