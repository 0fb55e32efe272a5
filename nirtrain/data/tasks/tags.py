"""Tags: each row has any number of labels. Each tag is a head of two classes, no and yes."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, model_validator

from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Fitting
from nirtrain.data.limits import check_memory
from nirtrain.data.parser import Parser
from nirtrain.data.read.lists import holds_written_lists, items_of
from nirtrain.data.samples import Head
from nirtrain.data.tasks.base import (
    Decoder,
    Field,
    Labels,
    OnnxOutput,
    ParsedLabels,
    Raw,
    Target,
    class_counts,
    labelled_rows,
)
from nirtrain.data.words import ALWAYS_MISSING, commonest_spellings, fold, name_key, spelling
from nirtrain.errors import InputError
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import class_totals

if TYPE_CHECKING:
    from nirtrain.metrics.scores import Baseline, Details

MOST_TAGS = 1000
BYTES_PER_LABEL = 24
NO_LABEL = ALWAYS_MISSING - {""} | {"na"}
"""A cell that holds one of these has no label. A blank cell has a label: no tags."""

YES = 1
"""The index of the class of samples that have a tag."""


class Tags(Target):
    task: Literal["tags"] = "tags"
    usual_metric: ClassVar[str] = "f1"

    column: str
    separator: str
    tags: list[str]
    counts: list[tuple[NonNegativeFloat, NonNegativeFloat]]
    """The total weight of the training samples without each tag, and of those with it."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not 2 <= len(self.tags) == len(self.counts) or not all(map(sum, self.counts)):
            raise ValueError("there must be two or more tags, each with its counts")
        return self

    @property
    def name(self) -> str:
        return self.column

    @property
    def classes(self) -> list[str]:
        return self.tags

    @property
    def heads(self) -> list[Head]:
        return [Head(2, class_counts=counts, is_tag=True) for counts in self.counts]

    @property
    def head_names(self) -> list[str]:
        return [f"{self.name}:{tag}" for tag in self.tags]

    @staticmethod
    def infer(column: Column, parser: Parser) -> "Tags":
        """Find the tags of a column that is listed under `data.tags`."""
        separators = {name_key(name): each for name, each in parser.config.tags.items()}
        separator = separators[name_key(column.name)]
        split = SplitCells.of(column, separator, parser)
        counts = np.array(split.cells.counts())
        totals = [int(counts[codes].sum()) for codes in split.codes.values()]
        tags = commonest_spellings(list(split.codes), totals, exact=False)
        origin = parser.frame.origin
        if not 2 <= len(tags) <= MOST_TAGS:
            raise InputError(
                f'{origin}: "{column.name}" has {len(tags):,} different tags, and a model takes '
                f"from 2 to {MOST_TAGS:,}; check the separator in data.tags"
            )
        check_memory(origin, BYTES_PER_LABEL * len(tags) * len(column), "train on fewer tags")
        return Tags(column=column.name, separator=separator, tags=tags, counts=[(1, 1)] * len(tags))

    def parse(self, column: Column, parser: Parser, *, takes_new_classes: bool) -> ParsedLabels:
        """Read whether each row has each tag. A tag that training lacked is only listed."""
        split = SplitCells.of(column, self.separator, parser)
        places = {spelling(tag): at for at, tag in enumerate(self.tags)}
        by_word = np.zeros((len(self.tags), len(split.cells.words)))
        new_tags = []
        for tag, codes in split.codes.items():
            if spelling(tag) in places:
                by_word[places[spelling(tag)], codes] = YES
            elif takes_new_classes:
                new_tags.append(tag)
        by_word[:, split.gaps] = np.nan
        return ParsedLabels([has_tag[split.cells.codes] for has_tag in by_word], sorted(new_tags))

    def fit(
        self,
        labels: Sequence[Labels],
        weights: NDArray[Any] | None,
        fitting: Fitting,
        earlier: Target | None,
    ) -> Self:
        rows = labelled_rows(self.name, labels[0], fitting)
        counts = [tuple(class_counts(has_tag, weights, rows, 2)) for has_tag in labels]
        return self.model_copy(update={"counts": counts})

    def predictions(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[Any]:
        codes, lists = self._distinct_lists([decoder.classes(raw) for decoder in decoders])
        return np.fromiter((list(lists[code]) for code in codes), object, len(codes))

    def outputs(self, decoders: Sequence[Decoder], raw: Raw) -> Any:
        return np.concatenate([decoder.outputs(raw).take([YES], 1) for decoder in decoders], axis=1)

    def explained(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[np.intp]:
        """Return the likeliest tag."""
        return np.asarray(self.outputs(decoders, raw).argmax(axis=1))

    def fields(
        self, decoders: Sequence[Decoder], raw: Raw, *, probabilities: bool, is_alone: bool
    ) -> Iterator[Field]:
        yield self._joined(self.name, [decoder.classes(raw) for decoder in decoders])
        if probabilities and decoders[0].head.has_probabilities:
            for name, decoder in zip(self.head_names, decoders, strict=True):
                yield Field(name, decoder.outputs(raw)[:, YES])

    def onnx(
        self, decoders: Sequence[Decoder], raw: Raw
    ) -> tuple[list[OnnxOutput], dict[str, Any]]:
        name = "probabilities" if decoders[0].head.has_probabilities else "scores"
        meaning = "one for each tag; a tag applies at its threshold or above"
        shape = (len(self.tags),)
        chances = self.outputs(decoders, raw)
        outputs = [OnnxOutput(name, chances, shape, meaning)]
        thresholds = [0.5 if each.threshold is None else each.threshold for each in decoders]
        if any(decoder.threshold is not None for decoder in decoders):
            applies = (chances >= np.array(thresholds, np.float32)).astype(np.int64)
            outputs.append(OnnxOutput("predictions", applies, shape, "1 where a tag applies"))
        return outputs, {"classes": self.tags, "thresholds": thresholds}

    def baselines(self, answers: Sequence[Predictions], new_classes: list[str]) -> "list[Baseline]":
        from nirtrain.metrics.details import constant_costs
        from nirtrain.metrics.scores import Baseline

        totals = (class_totals(head, 2).actual for head in answers)
        accuracy = fmean(actual.max() / actual.sum() for actual in totals)
        baselines = [Baseline("the usual answer for each tag", {"accuracy": accuracy})]
        if answers[0].costs:
            cost = fmean(min(constant_costs(head)) for head in answers)
            baselines.append(Baseline("the cheaper answer for each tag", {"cost": cost}))
        return baselines

    def details(
        self, decoders: Sequence[Decoder], answers: Sequence[Predictions], new_classes: list[str]
    ) -> "Details":
        from nirtrain.metrics.details import rates
        from nirtrain.metrics.scores import ClassScores, Details

        classes = [
            ClassScores(tag, int(head.true.sum()), rates(class_totals(head, 2), YES))
            for tag, head in zip(self.tags, answers, strict=True)
        ]
        return Details(classes=classes, new_classes=new_classes)

    def mistake_fields(
        self, answers: Sequence[Predictions], new_classes: list[str]
    ) -> tuple[Field, Field]:
        label = self._joined("label", [head.true for head in answers])
        return label, self._joined("prediction", [head.predicted for head in answers])

    def badness(self, answers: Sequence[Predictions]) -> NDArray[Any]:
        is_wrong = np.any([head.true != head.predicted for head in answers], axis=0)
        return np.where(is_wrong, np.sum([head.losses for head in answers], axis=0), np.nan)

    def _joined(self, name: str, has_tags: list[NDArray[Any]]) -> Field:
        codes, lists = self._distinct_lists(has_tags)
        return Field(name, codes, [self.separator.join(tags) for tags in lists])

    def _distinct_lists(
        self, has_tags: list[NDArray[Any]]
    ) -> tuple[NDArray[np.intp], list[list[str]]]:
        """Return each sample's index into the different lists of tags, and those lists."""
        flags = np.stack(has_tags, axis=1).astype(bool)
        distinct, codes = np.unique(flags, axis=0, return_inverse=True)
        tags = np.array(self.tags, object)
        return codes.ravel(), [tags[has_tag].tolist() for has_tag in distinct]


@dataclass(frozen=True)
class SplitCells:
    """A column's cells, split into tags. A code is an index into `cells.words`."""

    cells: Column
    codes: dict[str, list[int]]
    """The codes of the cells that have each tag, by the tag as it is written."""

    gaps: list[int]
    """The codes of the cells that have no label."""

    @staticmethod
    def of(column: Column, separator: str, parser: Parser) -> "SplitCells":
        cells = column.as_words()
        are_lists = column.holds == "lists"
        are_written_lists = holds_written_lists(column)
        missing = parser.missing(column.name) | NO_LABEL
        if are_lists or are_written_lists:
            missing |= {""}
        codes = defaultdict(list)
        gaps = []
        for code, word in enumerate(cells.words):
            if fold(word) in missing:
                gaps.append(code)
                continue
            if are_lists:
                items = json.loads(word)
            elif are_written_lists:
                items = items_of(word)
            else:
                items = word.split(separator)
            if items is None:
                problem = "is not a list like the rest; write it like ['a', 'b']"
                parser.refuse(cells, cells.codes == code, problem)
                continue  # no row has this word any more
            for item in items:
                if item.strip():
                    codes[item.strip()].append(code)
        return SplitCells(cells, codes, gaps)
