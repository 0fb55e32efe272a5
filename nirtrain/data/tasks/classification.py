"""Classification: each row has one of several classes."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, model_validator

from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Fitting
from nirtrain.data.kinds.category import UNSEEN, Category
from nirtrain.data.limits import MOST_CLASSES
from nirtrain.data.parser import Parser
from nirtrain.data.read.numbers import Amounts
from nirtrain.data.samples import Head
from nirtrain.data.tasks.base import (
    Decoder,
    Field,
    Labels,
    OnnxOutput,
    ParsedLabels,
    Raw,
    Target,
    as_labels,
    class_counts,
    labelled_rows,
    no_labels,
)
from nirtrain.data.tasks.guess import check_values_recur
from nirtrain.data.words import MISSING_WORDS, fold, truth
from nirtrain.errors import InputError, SettingError
from nirtrain.metrics.estimates import mean
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import class_totals

if TYPE_CHECKING:
    from nirtrain.metrics.scores import Baseline, Details

LabelType = Literal["text", "integer", "float", "boolean"]
CONVERTERS: dict[LabelType, Callable[[str], Any]] = {
    "text": str,
    "integer": int,
    "float": float,
    "boolean": truth,
}
MOST_CLASSES_LISTED = 10
MOST_CLASSES_UNCHECKED = 100
"""A table with more classes than this must show that they recur."""


class Classification(Target):
    task: Literal["classification"] = "classification"
    usual_metric: ClassVar[str] = "accuracy"

    column: Category
    label_type: LabelType = "text"
    """The type that the classes had in the training data, and that Python gets back."""

    counts: list[NonNegativeFloat]
    """The total weight of each class's training samples."""

    positive: Literal[0, 1] | None = None
    """The index of the class that `data.positive` names."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not 2 <= len(set(self.classes)) == len(self.classes):
            raise ValueError("there must be two or more classes, all different")
        if len(self.counts) != len(self.classes) or not sum(self.counts):
            raise ValueError("classes and counts disagree")
        return self

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def classes(self) -> list[str]:
        return self.column.values

    @property
    def heads(self) -> list[Head]:
        return [
            Head(len(self.classes), class_counts=tuple(self.counts), stated_positive=self.positive)
        ]

    @cached_property
    def typed_classes(self) -> NDArray[Any]:
        return np.array([CONVERTERS[self.label_type](name) for name in self.classes])

    @staticmethod
    def infer(column: Column, parser: Parser, *, is_listed: bool) -> "Classification":
        """Find the classes. Outside a table each spelling is a class, and no label is a gap."""
        cells = column.as_words()
        in_table = parser.table.has_cells
        _check_may_be_classes(cells, parser)
        gaps = _gaps_among_classes(cells, parser) if in_table else frozenset()
        exact = is_listed or not in_table or column.holds == "categories"
        found = Category.of(cells, gaps, exact)
        names = [name for name in found.values if name]
        if not names:
            raise no_labels(parser, column.name)
        if len(names) == 1:
            advice = "; a row whose target is blank or missing is left out" if in_table else ""
            raise InputError(
                f'{parser.frame.origin}: every sample is of the class "{names[0]}"; training '
                f"needs at least two classes{advice}"
            )
        any_case = found.any_case or not in_table
        return Classification(
            column=Category(name=column.name, values=names, any_case=any_case),
            label_type=_label_type(column, names),
            counts=[1.0] * len(names),
        )

    def parse(self, column: Column, parser: Parser, *, takes_new_classes: bool) -> ParsedLabels:
        """Read each row's class index. New classes are numbered after those of training."""
        cells = as_labels(column).as_words()
        gaps = parser.missing(self.name)
        indices = np.array([self.column.index(word, gaps) for word in cells.words], np.float64)
        indices[indices == len(self.classes)] = np.nan
        occurs = np.array(cells.counts()) > 0
        unknown = np.flatnonzero(occurs & (indices == UNSEEN)).tolist()
        new_classes = []
        if unknown:
            if not (takes_new_classes and (indices[occurs] >= 0).any()):
                raise self._unknown_class(cells, cells.first_row(unknown), parser)
            rows = np.flatnonzero(np.isin(cells.codes, unknown))
            new = Category.of(cells.take(rows), (), exact=False)
            new_classes = new.values
            indices[unknown] = [len(self.classes) + new.index(cells.words[at]) for at in unknown]
        return ParsedLabels([indices[cells.codes]], new_classes, self._respellings(cells, occurs))

    def _unknown_class(self, cells: Column, row: int, parser: Parser) -> InputError:
        shown = ", ".join(self.classes[:MOST_CLASSES_LISTED])
        if len(self.classes) > MOST_CLASSES_LISTED:
            shown += ", ..."
        problem = f"is not a class of the training data ({shown}); correct or remove such samples"
        return parser.error(cells, row, problem)

    def _respellings(self, cells: Column, occurs: NDArray[np.bool_]) -> list[str]:
        respellings = []
        for word in sorted({cells.words[code].strip() for code in np.flatnonzero(occurs)}):
            at = self.column.vocabulary.find(word)
            if at != UNSEEN and word != self.classes[at]:
                respellings.append(f'"{word}" as "{self.classes[at]}"')
        return respellings

    def fit(
        self,
        labels: Sequence[Labels],
        weights: NDArray[Any] | None,
        fitting: Fitting,
        earlier: Target | None,
    ) -> Self:
        rows = labelled_rows(self.name, labels[0], fitting)
        counts = class_counts(labels[0], weights, rows, len(self.classes))
        positive = self._index_of_positive(fitting.config.positive)
        return self.model_copy(update={"counts": counts, "positive": positive})

    def _index_of_positive(self, stated: str | int | None) -> int | None:
        if stated is None or len(self.classes) != 2:
            return None
        at = self.column.vocabulary.find(str(stated))
        return None if at == UNSEEN else at

    def predictions(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[Any]:
        return np.asarray(self.typed_classes.take(decoders[0].classes(raw)))

    def explained(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[np.intp]:
        """Return the positive class of two, or else the predicted class."""
        [decoder] = decoders
        predicted = np.asarray(decoder.classes(raw), np.intp)
        positive = decoder.head.positive
        return predicted if positive is None else np.full_like(predicted, positive)

    def fields(
        self, decoders: Sequence[Decoder], raw: Raw, *, probabilities: bool, is_alone: bool
    ) -> Iterator[Field]:
        [decoder] = decoders
        predicted = decoder.classes(raw)
        typed = None if self.label_type == "text" else self.typed_classes
        yield Field(self.name, predicted, self.classes, typed)
        if not (probabilities and decoder.head.has_probabilities):
            return
        outputs = decoder.outputs(raw)
        if is_alone:
            yield Field("confidence", outputs[np.arange(len(predicted)), predicted])
        for name, chances in zip(self.classes, outputs.T, strict=True):
            yield Field(name if is_alone else f"{self.name}:{name}", chances)

    def onnx(
        self, decoders: Sequence[Decoder], raw: Raw
    ) -> tuple[list[OnnxOutput], dict[str, Any]]:
        [decoder] = decoders
        name = "probabilities" if decoder.head.has_probabilities else "scores"
        shape = (len(self.classes),)
        meaning = "one for each class, in the metadata's order"
        outputs = [OnnxOutput(name, decoder.outputs(raw), shape, meaning)]
        metadata: dict[str, Any] = {"classes": self.classes}
        if decoder.threshold is not None:
            predicted = decoder.classes(raw).astype(np.int64)
            meaning = "the index of the class that the threshold gives"
            outputs.append(OnnxOutput("predictions", predicted, (), meaning))
            metadata["threshold"] = decoder.threshold
            metadata["positive_class"] = self._positive_class(decoder.head)
        return outputs, metadata

    def _positive_class(self, head: Head) -> str | None:
        return None if head.positive is None else self.classes[head.positive]

    def baselines(self, answers: Sequence[Predictions], new_classes: list[str]) -> "list[Baseline]":
        from nirtrain.metrics.details import constant_costs
        from nirtrain.metrics.scores import Baseline

        [head] = answers
        commonest = int(class_totals(head).actual.argmax())
        accuracy = mean(head.true == commonest, head).value
        label = (self.classes + new_classes)[commonest]
        baselines = [Baseline("always", {"accuracy": accuracy}, label)]
        if head.costs:
            costs = constant_costs(head)
            cheaper = self.classes[costs.index(min(costs))]
            baselines.append(Baseline("always", {"cost": min(costs)}, cheaper))
        return baselines

    def details(
        self, decoders: Sequence[Decoder], answers: Sequence[Predictions], new_classes: list[str]
    ) -> "Details":
        from nirtrain.metrics.details import along_threshold, by_class, calibration_bins, confusion
        from nirtrain.metrics.scores import Details, Reliability

        [decoder] = decoders
        [head] = answers
        classes = self.classes + new_classes
        reliability = None
        thresholds = []
        known = head.within_reach()
        if decoder.head.has_probabilities and known.weights.any():
            reliability = Reliability(decoder.temperature, calibration_bins(known))
            if head.positive is not None:
                thresholds = along_threshold(known, decoder.threshold)
        return Details(
            classes=by_class(head, classes),
            new_classes=new_classes,
            positive_class=self._positive_class(decoder.head),
            confusion=confusion(head, len(classes)),
            reliability=reliability,
            threshold=decoder.threshold,
            thresholds=thresholds,
        )

    def mistake_fields(
        self, answers: Sequence[Predictions], new_classes: list[str]
    ) -> tuple[Field, Field]:
        [head] = answers
        classes = self.classes + new_classes
        return Field("label", head.true, classes), Field("prediction", head.predicted, classes)

    def badness(self, answers: Sequence[Predictions]) -> NDArray[Any]:
        [head] = answers
        assert head.of_true is not None
        return np.where(head.true == head.predicted, np.nan, -head.of_true)


def _check_may_be_classes(cells: Column, parser: Parser) -> None:
    if parser.config.target_scale == "log" and len(parser.config.targets) < 2:
        problem = "the target is classes; remove this, or set `data.task: regression`"
        raise SettingError(("data", "target_scale"), problem)
    distinct = np.count_nonzero(cells.counts())
    if distinct > MOST_CLASSES:
        raise InputError(
            f'{parser.frame.origin}: "{cells.name}" has {distinct:,} different values, too many '
            f"for classes (at most {MOST_CLASSES:,}); check data.target, or set data.task to "
            "regression"
        )
    if parser.table.has_cells:
        check_values_recur(cells, parser, MOST_CLASSES_UNCHECKED)


def _gaps_among_classes(cells: Column, parser: Parser) -> frozenset[str]:
    """Return the words that mean no label. Among numbered classes, `NA` and the like do too."""
    gaps = parser.missing_among_words(cells)
    amounts = Amounts.of(cells, ".")
    words = {fold(amounts.cells.words[code]) for code in amounts.others()}
    return gaps | MISSING_WORDS if amounts.unit_counts and words <= MISSING_WORDS else gaps


def _label_type(column: Column, names: list[str]) -> LabelType:
    """Return a typed source's type or, for text, the type that spells every name as it is."""
    if column.holds in ("strings", "dates", "instants"):
        return "text"
    if {name.lower() for name in names} == {"true", "false"}:
        return "boolean"
    if column.holds != "floats" and are_integers(names):
        return "integer"
    is_plain = all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0|\.\d*[1-9])?", name) for name in names)
    return "float" if is_plain and column.holds in ("floats", "text") else "text"


def are_integers(names: list[str]) -> bool:
    return all(
        re.fullmatch("0|-?[1-9][0-9]{0,18}", name) and abs(int(name)) < 2**63 for name in names
    )
