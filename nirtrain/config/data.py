"""The `data` section: where the samples are, and how to read and split them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, PrivateAttr, Tag, field_validator

from nirtrain.config.section import ConfigPath, Count, CountOrZero, Fraction, Section, Seed

LARGEST_SIDE = 4096


class ArrayPair(Section):
    """Samples and their labels in two files, each IDX or `.npy`."""

    inputs: ConfigPath = Field(description="The samples: (count, height, width[, channels]).")
    labels: ConfigPath = Field(description="One label, number or one-hot row for each sample.")


class InMemory(Section):
    """Stands in a run's config for a data frame or arrays that were given from Python."""

    in_memory: bool = Field(description="The data itself is not saved.")
    _data: Any = PrivateAttr(default=None)

    @staticmethod
    def of(data: Any) -> "InMemory":
        source = InMemory(in_memory=True)
        source._data = data
        return source

    @property
    def data(self) -> Any:
        return self._data


def _form(value: object) -> str:
    if isinstance(value, InMemory) or (isinstance(value, Mapping) and "in_memory" in value):
        return "memory"
    if isinstance(value, Mapping | ArrayPair):
        return "pair"
    return "list" if isinstance(value, list) else "path"


def _form_or_share(value: object) -> str:
    return "share" if isinstance(value, int | float) else _form(value)


_Forms = (
    Annotated[ArrayPair, Tag("pair")]
    | Annotated[InMemory, Tag("memory")]
    | Annotated[ConfigPath, Tag("path")]
    | Annotated[list[ConfigPath], Field(min_length=1), Tag("list")]
)
Source = Annotated[_Forms, Discriminator(_form)]
SourceOrShare = Annotated[_Forms | Annotated[Fraction, Tag("share")], Discriminator(_form_or_share)]

# A column's name, or its position counted from 1.
ColumnKey = str | Count
Targets = Annotated[
    Annotated[ColumnKey, Tag("one")]
    | Annotated[list[ColumnKey], Field(min_length=1), Tag("several")],
    Discriminator(lambda value: "several" if isinstance(value, list) else "one"),
]
Gaps = Annotated[
    Annotated[list[str | float], Tag("all")] | Annotated[dict[str, list[str | float]], Tag("each")],
    Discriminator(lambda value: "each" if isinstance(value, Mapping) else "all"),
]
Task = Literal["classification", "regression"]
Normalization = Literal["scale", "standardize", "none"]
Color = Literal["gray", "rgb"]
DateOrder = Literal["day_first", "month_first"]
Mark = Literal[".", ","]
Resize = Literal["stretch", "crop"]
Side = Annotated[int, Field(ge=1, le=LARGEST_SIDE)]


class Augment(Section):
    """Random changes to each training image, drawn afresh in every epoch."""

    flip: bool = Field(default=False, description="Mirror half of the images left to right.")
    shift: CountOrZero = Field(default=0, description="Move each image by up to this many pixels.")
    cutout: CountOrZero = Field(default=0, description="Blank a square of this side in each image.")
    crop: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Stretch a rectangle with at least this share of the area over each image.",
    )


class DataConfig(Section):
    """Where the samples are, and how to read and split them."""

    train: Source = Field(
        description="A table, an image folder, an .npz file, a list of those or of CIFAR .bin "
        "files, or {inputs, labels}."
    )
    test: Source | None = Field(default=None, description="Data to score once training has ended.")
    validation: SourceOrShare = Field(
        default=0.1,
        description="The share of `train` to hold out, the same of each class; 0; or a source.",
    )
    split_seed: Seed = Field(
        default=0, description="Chooses the held-out samples; `seed` does not."
    )
    shuffle: bool = Field(
        default=True, description="Visit the samples in a new order in every epoch."
    )
    normalize: Normalization | None = Field(
        default=None, description="By default `scale` for images and `standardize` for other data."
    )
    task: Task | None = Field(default=None, description="By default, inferred from the target.")
    target_scale: Literal["linear", "log"] = Field(
        default="linear",
        description="`log` trains a regression on the target's logarithm, so that errors count "
        "as ratios. Predictions are in the target's own units.",
    )

    target: Targets | None = Field(
        default=None,
        description="Tables: the column to predict, by name or by position from 1; or a list.",
    )
    positive: str | int | bool | None = Field(
        default=None,
        description="Of two classes, the one that thresholds, costs, F1 and average precision are "
        "about. By default it is the second, unless that is over twice as common as the first.",
    )
    tags: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        default={},
        description="Tables: targets whose cells list any number of tags, each with its separator: "
        '`{genres: "|"}`.',
    )
    group: ColumnKey | None = Field(
        default=None,
        description="Tables: rows that share this column's value stay on one side of every split. "
        "It is not a feature.",
    )
    time: ColumnKey | None = Field(
        default=None, description="Tables: validate on the rows that are latest by this column."
    )
    weight: ColumnKey | None = Field(
        default=None,
        description="Tables: each row's share of the loss and of the scores. It is not a feature.",
    )
    ignore: list[ColumnKey] = Field(default=[], description="Tables: columns to leave out.")
    categorical: list[ColumnKey] = Field(
        default=[], description="Tables: columns to read as categories, whatever they hold."
    )
    numeric: list[ColumnKey] = Field(
        default=[],
        description="Tables: columns to read as numbers, though they look like codes or ids.",
    )
    dates: list[ColumnKey] = Field(
        default=[],
        description="Tables: columns to read as dates, also from a spreadsheet's serials.",
    )
    text: list[ColumnKey] = Field(default=[], description="Tables: columns of free text.")
    missing: Gaps = Field(
        default=[],
        description="Tables: words or numbers that stand for a gap: `[-1]`, or by column, as in "
        '`{depth: [-9999], "*": [unk]}`.',
    )
    units: dict[str, str] = Field(
        default={},
        description="Tables: the sign or unit that later files may write beside a column's bare "
        "numbers, such as {price: $}.",
    )
    delimiter: str | None = Field(
        default=None, min_length=1, max_length=1, description="Tables: the character between cells."
    )
    header: bool | Count | None = Field(
        default=None, description="Tables: whether a row names the columns, or that row's line."
    )
    decimal: Mark | None = Field(default=None, description="Tables: the decimal mark.")
    date_order: DateOrder | None = Field(
        default=None, description="Tables: how to read a date such as 01/02/2024."
    )
    encoding: str | None = Field(
        default=None, description="Tables: the text encoding, such as cp1252."
    )
    sheet: str | None = Field(
        default=None, description="Workbooks: by default, the largest visible sheet."
    )

    pictures: ColumnKey | None = Field(
        default=None,
        description="Tables: the column that names each row's picture, with or without its "
        "suffix. The only other inputs are then those under `beside` and `text`.",
    )
    beside: list[ColumnKey] = Field(
        default=[], description="Tables: inputs beside the pictures. They need a frozen backbone."
    )
    picture_folder: ConfigPath | None = Field(
        default=None,
        description="Where the training table's pictures are. By default they are looked for "
        "beside it, and two levels down.",
    )
    skip_unreadable: bool = Field(
        default=False, description="Leave out the pictures that cannot be read, and count them."
    )
    skip_masks: bool | None = Field(
        default=None,
        description="Image folders: whether to leave out segmentation masks, such as 007.png "
        "beside 007.jpg. If it is not set, a mask is an error.",
    )
    size: Annotated[list[Side], Field(min_length=2, max_length=2)] | None = Field(
        default=None,
        description="Image folders: [height, width] to resize to. By default the "
        "backbone's; or the files' own if they agree and are small, else [64, 64].",
    )
    resize: Resize = Field(
        default="stretch",
        description="Image folders: `stretch` keeps the whole picture; `crop` keeps its "
        "proportions, and cuts off the edges.",
    )
    color: Color | None = Field(
        default=None, description="Image folders: by default gray if every file is, else rgb."
    )
    channels: Literal["first", "last"] | None = Field(
        default=None,
        description="Image arrays: where the channels are, if the shape does not tell.",
    )
    augment: Augment = Field(
        default_factory=Augment,
        description="Random changes to images. Left out, fine-tuning for classes has "
        "`{crop: 0.5}`.",
    )

    @property
    def targets(self) -> list[ColumnKey]:
        named = self.target if isinstance(self.target, list) else [self.target]
        return [key for key in dict.fromkeys([*named, *self.tags]) if key is not None]

    @property
    def objects(self) -> dict[str, Any]:
        """Its data frames or arrays, by split."""
        return {key: source.data for key, source in self if isinstance(source, InMemory)}

    def holding(self, objects: Mapping[str, Any]) -> "DataConfig":
        """With these data frames or arrays as its sources, by split."""
        return self.model_copy(update={key: InMemory.of(data) for key, data in objects.items()})

    @property
    def asks_for_random_share(self) -> bool:
        """Other than the default one. Under `folds` it would not be held out."""
        share, usual = self.validation, DataConfig.model_fields["validation"].default
        return isinstance(share, float | int) and share != usual and self.time is None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            if name is not None:
                "".encode(name)
        except LookupError:
            raise ValueError(f'unknown encoding "{name}"; try utf-8, utf-16 or cp1252') from None
        return name
