"""The `data` section: where the samples are, and how to read and split them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, PrivateAttr, Tag, field_validator

from nirtrain.config.section import ConfigPath, Count, CountOrZero, Fraction, Section, Seed

LARGEST_SIDE = 4096
LONGEST_HORIZON = 100_000


class ArrayPair(Section):
    """Samples and their labels in two files, each IDX or `.npy`."""

    inputs: ConfigPath = Field(description="The samples: (count, height, width[, channels]).")
    labels: ConfigPath = Field(description="One label, number or one-hot row for each sample.")


class InMemory(Section):
    """Marks data that was given from Python, as a data frame or arrays. You never write this."""

    in_memory: bool = Field(description="Always true. The data itself is not saved in the run.")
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
MissingValues = Annotated[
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

    flip: bool = Field(
        default=False, description="Whether to mirror half of the images left to right."
    )
    shift: CountOrZero = Field(default=0, description="Move each image by up to this many pixels.")
    cutout: CountOrZero = Field(
        default=0, description="Blank out a square in each image, with sides of this many pixels."
    )
    crop: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Crop a random rectangle with at least this share of the image's area, and "
        "resize it to the full size.",
    )


class DataConfig(Section):
    """Where the samples are, and how to read and split them."""

    train: Source = Field(
        description="The training data. It is the path of a table, an image folder or an .npz "
        "file. It can also be a list of those or of CIFAR .bin files, or two files given as "
        "{inputs, labels}."
    )
    test: Source | None = Field(
        default=None,
        description="Test data, in the same forms as `train`. It is scored once, when training "
        "has ended.",
    )
    validation: SourceOrShare = Field(
        default=0.1,
        description="The share of `train` to hold out for validation, taken evenly from each "
        "class. Give 0 for no validation, or a path for separate validation data.",
    )
    split_seed: Seed = Field(
        default=0,
        description="The random seed that chooses the validation samples. `seed` has no effect "
        "on them.",
    )
    shuffle: bool = Field(
        default=True, description="Whether to shuffle the training samples in every epoch."
    )
    normalize: Normalization | None = Field(
        default=None,
        description="How inputs are scaled. `scale` maps pixels to the range from 0 to 1, and is "
        "the default for images. `standardize` gives a mean of 0 and a standard deviation of 1, "
        "and is the default for other data. `none` leaves them as they are.",
    )
    task: Task | None = Field(
        default=None,
        description="Whether this is `classification` or `regression`. By default it is inferred "
        "from the target.",
    )
    target_scale: Literal["linear", "log"] = Field(
        default="linear",
        description="With `log`, a regression is trained on the target's logarithm, so that "
        "relative errors count. With `linear`, it is trained on the target itself. Predictions "
        "are always in the target's own units.",
    )

    target: Targets | None = Field(
        default=None,
        description="The column to predict, by its name or by its position counted from 1. Give "
        "a list to predict several columns.",
    )
    positive: str | int | bool | None = Field(
        default=None,
        description="Which of two classes is the positive one, for thresholds, costs, F1 and "
        "average precision. By default it is the second in sorted order, unless that class is "
        "over twice as common as the first.",
    )
    tags: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        default={},
        description="Target columns for multi-label classification, each with the separator "
        'between its labels, as in `{genres: "|"}`.',
    )
    group: ColumnKey | None = Field(
        default=None,
        description="A column such as a patient or a customer. Rows with the same value are "
        "never split between training and validation. The column is not an input.",
    )
    time: ColumnKey | None = Field(
        default=None,
        description="A column of dates or times. The latest rows are held out for validation, in "
        "place of random ones.",
    )
    series: Targets | None = Field(
        default=None,
        description="Forecasts: the column or columns that tell one series from another. Leave it "
        "out for a lone series.",
    )
    horizon: Annotated[int, Field(ge=1, le=LONGEST_HORIZON)] | None = Field(
        default=None,
        description="Forecast each series this many steps ahead, from its own history. The step, "
        "such as a day or a month, comes from the dates in `time`.",
    )
    weight: ColumnKey | None = Field(
        default=None,
        description="A column of sample weights, for the loss and the scores. It is not an input.",
    )
    ignore: list[ColumnKey] = Field(default=[], description="Columns to leave out.")
    categorical: list[ColumnKey] = Field(
        default=[], description="Columns to read as categories, even if they hold numbers."
    )
    numeric: list[ColumnKey] = Field(
        default=[],
        description="Columns to read as numbers, even if they look like codes or ids.",
    )
    dates: list[ColumnKey] = Field(
        default=[],
        description="Columns to read as dates. They may hold a spreadsheet's serial day numbers.",
    )
    text: list[ColumnKey] = Field(default=[], description="Columns to read as free text.")
    missing: MissingValues = Field(
        default=[],
        description="Words or numbers that mean a missing value. Give one list for all columns, "
        'as in `[-1]`, or a list for each column, as in `{depth: [-9999], "*": [unk]}`.',
    )
    units: dict[str, str] = Field(
        default={},
        description="The unit or currency sign of a column that had bare numbers in training, as "
        "in `{price: $}`. Files given to `predict` and `eval` may then include it.",
    )
    delimiter: str | None = Field(
        default=None,
        min_length=1,
        max_length=1,
        description="The character between a text file's cells. By default it is detected.",
    )
    header: bool | Count | None = Field(
        default=None,
        description="Whether a table has a header row: `true`, `false`, or the header's line "
        "number. By default it is detected.",
    )
    decimal: Mark | None = Field(
        default=None,
        description="The decimal mark of a table's numbers. By default it is detected.",
    )
    date_order: DateOrder | None = Field(
        default=None, description="How to read an ambiguous date such as 01/02/2024."
    )
    encoding: str | None = Field(
        default=None,
        description="The encoding of a text file, such as cp1252. By default it is detected.",
    )
    sheet: str | None = Field(
        default=None,
        description="The sheet to read from a workbook. By default it is the largest visible one.",
    )

    pictures: ColumnKey | None = Field(
        default=None,
        description="A table's column of picture file names, with or without their extensions. "
        "The only other inputs are then the columns under `beside` and `text`.",
    )
    beside: list[ColumnKey] = Field(
        default=[],
        description="Columns to use as inputs together with `pictures`. This needs a frozen "
        "pretrained backbone.",
    )
    picture_folder: ConfigPath | None = Field(
        default=None,
        description="The folder that has the pictures of `pictures`. By default they are looked "
        "for in the table's folder, and up to two levels below it.",
    )
    skip_unreadable: bool = Field(
        default=False,
        description="Whether to leave out pictures that cannot be read. Otherwise such a picture "
        "is an error.",
    )
    skip_masks: bool | None = Field(
        default=None,
        description="Whether to leave segmentation masks out of an image folder, such as 007.png "
        "beside 007.jpg. If this is not set, a mask is an error.",
    )
    size: Annotated[list[Side], Field(min_length=2, max_length=2)] | None = Field(
        default=None,
        description="The [height, width] to which pictures are resized. With a pretrained "
        "backbone, the default is the backbone's size. Otherwise small pictures that all have "
        "one size keep it, and others become [64, 64].",
    )
    resize: Resize = Field(
        default="stretch",
        description="How pictures are resized. `stretch` keeps the whole picture. `crop` keeps "
        "its proportions, and cuts off the edges.",
    )
    color: Color | None = Field(
        default=None,
        description="Whether pictures are read as `gray` or `rgb`. By default they are gray only "
        "if every file is.",
    )
    channels: Literal["first", "last"] | None = Field(
        default=None,
        description="Whether the channels of an array of images come `first` or `last`. It is "
        "needed only if the shape is ambiguous.",
    )
    augment: Augment = Field(
        default_factory=Augment,
        description="Data augmentation for images. There is none by default, except that "
        "fine-tuning a classifier uses `{crop: 0.5}`.",
    )

    @property
    def targets(self) -> list[ColumnKey]:
        named = self.target if isinstance(self.target, list) else [self.target]
        return [key for key in dict.fromkeys([*named, *self.tags]) if key is not None]

    @property
    def objects(self) -> dict[str, Any]:
        """The data frames or arrays that were given from Python, by split."""
        return {key: source.data for key, source in self if isinstance(source, InMemory)}

    def holding(self, objects: Mapping[str, Any]) -> "DataConfig":
        """Return a copy whose sources are these data frames or arrays, by split."""
        return self.model_copy(update={key: InMemory.of(data) for key, data in objects.items()})

    @property
    def asks_for_random_share(self) -> bool:
        """Whether `validation` is a share other than the default. `folds` would ignore it."""
        share = self.validation
        default = DataConfig.model_fields["validation"].default
        return isinstance(share, float | int) and share != default and self.time is None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            if name is not None:
                "".encode(name)
        except LookupError:
            raise ValueError(f'unknown encoding "{name}"; try utf-8, utf-16 or cp1252') from None
        return name
