"""Regression: each row has a number."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat

from nirtrain.config.loss import MEDIAN
from nirtrain.data.cells import Column, value_name
from nirtrain.data.kinds.base import Fitting
from nirtrain.data.kinds.number import Number
from nirtrain.data.kinds.quantity import in_order, possible_codes, usual_values
from nirtrain.data.parser import Parser
from nirtrain.data.samples import Head
from nirtrain.data.statistics import moments
from nirtrain.data.tasks.base import (
    Decoder,
    Field,
    Labels,
    OnnxOutput,
    ParsedLabels,
    Raw,
    Target,
    as_labels,
    labelled_rows,
    no_labels,
)
from nirtrain.data.tasks.guess import words_among_numbers
from nirtrain.data.units import Units
from nirtrain.errors import InputError
from nirtrain.exact import squares
from nirtrain.metrics.estimates import Score, mean
from nirtrain.metrics.predictions import Predictions

if TYPE_CHECKING:
    from nirtrain.metrics.scores import Baseline, Details


class Regression(Target):
    task: Literal["regression"] = "regression"
    usual_metric: ClassVar[str] = "rmse"

    column: Number
    mean: float = 0.0
    std: PositiveFloat = 1.0
    log_shift: NonNegativeFloat | None = None
    never_negative: bool = False

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def units(self) -> Units:
        return Units(self.mean, self.std, self.log_shift, self.never_negative)

    @property
    def heads(self) -> list[Head]:
        return [Head(None, self.units)]

    @property
    def gap_codes(self) -> list[float]:
        return self.column.gap_codes

    @staticmethod
    def infer(column: Column, parser: Parser, *, is_listed: bool) -> "Regression":
        """Find how the numbers are written. A listed column may hold any value, however far off."""
        amounts = parser.amounts(column)
        words = words_among_numbers(amounts, parser)
        if words:
            raise parser.error(
                column,
                amounts.cells.first_row(words),
                "is not a finite number, as a regression target must be; correct or empty the "
                "cell, or name it under data.missing",
            )
        numbers = Number.infer(column, amounts, parser)
        ordered = in_order(numbers.values)
        if not len(ordered):
            raise no_labels(parser, column.name)
        if parser.table.has_cells and not is_listed:
            _check_no_gap_codes(column, numbers.values, parser)
        return Regression(column=numbers.kind.spanning(usual_values(ordered)))

    def parse(self, column: Column, parser: Parser, *, takes_new_classes: bool) -> ParsedLabels:
        return ParsedLabels([self.column.parse(as_labels(column), parser)])

    def fit(
        self,
        labels: Sequence[Labels],
        weights: NDArray[Any] | None,
        fitting: Fitting,
        earlier: Target | None,
    ) -> Self:
        """Choose the units. An earlier run's are kept, because its last layer works in them."""
        [values] = labels
        rows = labelled_rows(self.name, values, fitting)
        is_log = fitting.config.target_scale == "log"
        never_negative = bool(np.nanmin(values) >= 0)
        if isinstance(earlier, type(self)) and earlier._suits(values, is_log=is_log):
            never_negative &= earlier.never_negative
            return earlier.model_copy(update={"never_negative": never_negative})
        log_shift = _log_shift(values) if is_log else None
        scaled = self.model_copy(update={"log_shift": log_shift, "never_negative": never_negative})
        scaled._require_logarithms(values)
        centre, spread = moments(scaled.units.scaled(values[rows]))
        return scaled.model_copy(update={"mean": centre, "std": spread})

    def _suits(self, values: Labels, *, is_log: bool) -> bool:
        return (self.log_shift is not None) == is_log and not self._lacks_logarithm(values).any()

    def stand_ins(self, labels: Sequence[Labels]) -> list[Labels]:
        typical = self.units.true(np.zeros(1))
        return [np.where(self._lacks_logarithm(labels[0]), typical, labels[0])]

    def encode(self, labels: Sequence[Labels]) -> list[NDArray[Any]]:
        self._require_logarithms(labels[0])
        return [self.units.standardized(labels[0])]

    def _lacks_logarithm(self, values: Labels) -> NDArray[np.bool_]:
        if self.log_shift is None:
            return np.zeros(len(values), bool)
        return np.asarray((values < 0) | (values + self.log_shift == 0))

    def _require_logarithms(self, values: Labels) -> None:
        if self._lacks_logarithm(values).any():
            lowest = np.nanmin(values)
            raise InputError(
                f'"{self.name}" has the value {value_name(lowest)}, which has no logarithm; '
                "remove such rows, or train without data.target_scale"
            )

    def predictions(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[Any]:
        [decoder] = decoders
        return np.ascontiguousarray(decoder.outputs(raw)[:, decoder.head.median])

    def explained(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[np.intp]:
        [decoder] = decoders
        return np.full(len(decoder.outputs(raw)), decoder.head.median)

    def fields(
        self, decoders: Sequence[Decoder], raw: Raw, *, probabilities: bool, is_alone: bool
    ) -> Iterator[Field]:
        [decoder] = decoders
        outputs = decoder.outputs(raw)
        yield Field(self.name, outputs[:, decoder.head.median])
        for at, level in enumerate(decoder.head.levels):
            if level != MEDIAN:
                yield Field(f"{self.name} q{level}", outputs[:, at])

    def onnx(
        self, decoders: Sequence[Decoder], raw: Raw
    ) -> tuple[list[OnnxOutput], dict[str, Any]]:
        [decoder] = decoders
        levels = decoder.head.levels
        outputs = decoder.outputs(raw)
        median = outputs.take(decoder.head.median, 1)
        values = OnnxOutput("values", median, (), "in the target's units")
        if not levels:
            return [values], {}
        quantiles = OnnxOutput("quantiles", outputs, (len(levels),), "one for each level")
        return [values, quantiles], {"levels": levels}

    def baselines(self, answers: Sequence[Predictions], new_classes: list[str]) -> "list[Baseline]":
        from nirtrain.metrics.scores import Baseline

        return [Baseline("always the mean", {"rmse": math.sqrt(_variance(answers[0]))})]

    def details(
        self, decoders: Sequence[Decoder], answers: Sequence[Predictions], new_classes: list[str]
    ) -> "Details":
        from nirtrain.metrics.details import intervals
        from nirtrain.metrics.scores import Details

        [head] = answers
        levels = decoders[0].head.levels
        return Details(r2=Score(_r2(head)), intervals=intervals(head, levels) if levels else None)

    def mistake_fields(
        self, answers: Sequence[Predictions], new_classes: list[str]
    ) -> tuple[Field, Field]:
        [head] = answers
        return Field("label", self.units.shortest(head.true)), Field("prediction", head.predicted)

    def badness(self, answers: Sequence[Predictions]) -> NDArray[Any]:
        [head] = answers
        return np.asarray(np.abs(head.predicted - head.true))


def _variance(answers: Predictions) -> float:
    deviations = answers.true - mean(answers.true, answers).value
    return mean(squares(deviations), answers).value


def _r2(answers: Predictions) -> float | None:
    variance = _variance(answers)
    if not (variance and np.ptp(answers.true)):
        return None
    return 1 - mean(squares(answers.predicted - answers.true), answers).value / variance


def _log_shift(values: Labels) -> float:
    """Return what to add before taking logarithms: with zeros, the least positive value.

    For counts that gives log(1 + value).
    """
    if np.nanmin(values) != 0:
        return 0.0
    positive = values[values > 0]
    return float(positive.min()) if len(positive) else 1.0


def _check_no_gap_codes(column: Column, values: Labels, parser: Parser) -> None:
    """Ask about a far-off value: a code such as -9999 would wreck the model if taken as a label."""
    codes = possible_codes(values)
    if not codes:
        return
    error = parser.error(
        column,
        int((values == codes[0]).argmax()),
        "lies far from all other values; if it means 'missing', name it under data.missing, "
        "and if not, list the column under data.numeric",
    )
    if all(code < 0 or value_name(code).startswith("9999") for code in codes):
        raise parser.doubt(error, missing={column.name: codes})
    raise error
