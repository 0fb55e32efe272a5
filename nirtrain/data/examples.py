"""A labelled table after parsing. Splitting and fitting see this, whatever the source was."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Frame
from nirtrain.data.copies import Copies
from nirtrain.data.kinds.base import Parsed
from nirtrain.data.kinds.protocol import ColumnKind
from nirtrain.data.kinds.registry import AnyInput
from nirtrain.data.kinds.tensor import Tensor
from nirtrain.data.read.table import Table
from nirtrain.data.roles import Roles
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Labels, by_target
from nirtrain.data.tasks.choice import AnyTarget
from nirtrain.data.unfamiliar import Unfamiliar

if TYPE_CHECKING:
    from nirtrain.data.series.training import Forecasts

Input = Parsed[AnyInput | None]


@dataclass(frozen=True)
class Examples:
    """The parsed rows of a table, without those that have no label or a weight of 0."""

    table: Table
    roles: Roles
    frame: Frame
    """The cells of the inputs."""
    inputs: list[Input]
    targets: list[AnyTarget]
    labels: list[Labels]
    """The labels for each head of each target."""
    notes: list[str]
    weights: NDArray[np.float32] | None = None
    groups: NDArray[np.int64] | None = None
    group_keys: NDArray[np.uint64] | None = None
    """A hash of each row's group, by which the group is recognized in another file."""
    times: NDArray[np.float64] | None = None
    new_classes: dict[str, list[str]] = field(default_factory=dict)
    """The classes or tags that the training data lacked, by the target's name."""
    out_of_reach: NDArray[np.float64] | None = None
    """See `Samples.out_of_reach`."""
    table_rows: NDArray[np.int64] | None = None
    """See `Samples.table_rows`."""
    forecasts: "Forecasts | None" = None
    """Under `data.horizon`, each example is a forecast of a table's row from some origin."""

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def features(self) -> dict[str, NDArray[Any]]:
        """The values of each input with one value in a cell, by name. Texts become numbers."""
        return {
            parsed.kind.name: _numbered(parsed.values)
            for parsed in self.inputs
            if parsed.kind and parsed.values.ndim == 1
        }

    @property
    def tensor(self) -> Parsed[Tensor] | None:
        if self.inputs and isinstance(self.inputs[0].kind, Tensor):
            return Parsed(self.inputs[0].kind, self.inputs[0].values)
        return None

    @property
    def strata(self) -> NDArray[np.int32]:
        """The classes that the split keeps in proportion."""
        labels = self.labels[0] if self.targets[0].classes else np.zeros(len(self))
        return np.nan_to_num(labels).astype(np.int32)

    def samples(self, schema: Schema, unfamiliar: Unfamiliar | None = None) -> Samples:
        """Encode all the rows. For new data, `unfamiliar` counts what training never saw."""
        values = [parsed.values for parsed in self.inputs]
        inputs, beside = schema.encode(values, self.frame.origin, unfamiliar)
        if self.forecasts:
            from nirtrain.data.series.scoring import facts_of, in_spreads

            targets = in_spreads(self.labels[0], inputs)
            facts = facts_of(self.forecasts, self.labels[0])
        else:
            targets = schema.encode_labels(self.labels)
            facts = None
        return Samples(
            inputs=inputs,
            targets=targets,
            forecasts=facts,
            rows=np.arange(len(self)),
            frame=self.frame,
            weights=self.weights,
            groups=self.groups,
            unfamiliar=unfamiliar,
            new_classes=self.new_classes,
            out_of_reach=self.out_of_reach,
            table_rows=self.table_rows,
            beside=beside,
        )

    def correct_for_training(
        self, schema: Schema, samples: Samples, rows: NDArray[np.int64]
    ) -> None:
        """Change the features of the training `rows`, so that none shows its own label."""
        features = samples.inputs if samples.beside is None else samples.beside
        for kind, parsed in zip(schema.inputs, self.inputs, strict=True):
            if isinstance(kind, ColumnKind) and kind.learns_from_labels:
                of_column = features[:, 0, 0, schema.spans[kind.name]]
                kind.correct_for_training(parsed.values, of_column, rows)

    def for_scoring(self) -> "Examples":
        """Return examples in which a label that the model's units cannot hold has a stand-in."""
        pairs = by_target(self.targets, self.labels)
        labels = [head for target, heads in pairs for head in target.stand_ins(heads)]
        same = (np.array_equal(*x, equal_nan=True) for x in zip(labels, self.labels, strict=True))
        if all(same):
            return self
        true = np.stack(self.labels, axis=1)
        out_of_reach = np.where(np.stack(labels, axis=1) == true, np.nan, true)
        return replace(self, labels=labels, out_of_reach=out_of_reach)

    @cached_property
    def copies(self) -> Copies:
        if self.forecasts:
            return Copies.find(None, [self.forecasts.rows], self.labels[0], self.forecasts.rows)
        array = self.tensor.values if self.tensor else None
        return Copies.find(array, list(self.features.values()), self.labels[0], self.groups)


def _numbered(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype != object:
        return values
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in values], np.int32)
