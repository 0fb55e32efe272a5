"""Forecasting: each row has the next number of a series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Fitting
from nirtrain.data.parser import Parser
from nirtrain.data.samples import Head
from nirtrain.data.tasks.base import Decoder, Field, Labels, Target
from nirtrain.data.tasks.regression import Regression
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS

if TYPE_CHECKING:
    from nirtrain.metrics.scores import Baseline, Details

RULES = {"last_season": "repeating the last season", "last_value": "repeating the last value"}


class Forecast(Regression):
    """A regression under `data.horizon`. Each sample has its own units, from its `History`."""

    task: Literal["forecast"] = "forecast"  # type: ignore[assignment]
    usual_metric: ClassVar[str] = "mase"

    @property
    def heads(self) -> list[Head]:
        return [Head(None, self.units, is_forecast=True)]

    @staticmethod
    def infer(column: Column, parser: Parser, *, is_listed: bool) -> "Forecast":
        return Forecast(column=Regression.infer(column, parser, is_listed=is_listed).column)

    def fit(
        self,
        labels: Sequence[Labels],
        weights: NDArray[Any] | None,
        fitting: Fitting,
        earlier: Target | None,
    ) -> Self:
        return self

    def of_values(self, labels: Labels) -> Self:
        """Return a copy for series that have these values."""
        return self.model_copy(update={"never_negative": bool(np.nanmin(labels) >= 0)})

    def baselines(self, answers: Sequence[Predictions], new_classes: list[str]) -> "list[Baseline]":
        from nirtrain.metrics.scores import Baseline

        [head] = answers
        assert head.forecasts is not None
        found = []
        for key, rule in RULES.items():
            repeated = replace(head, predicted=head.forecasts[key])
            values = {name: METRICS[name].value(repeated) for name in ("mase", "wape", "rmse")}
            known = {name: value for name, value in values.items() if value is not None}
            found.append(Baseline(rule, known, key="baseline" if key == "last_season" else key))
        return found

    def details(
        self, decoders: Sequence[Decoder], answers: Sequence[Predictions], new_classes: list[str]
    ) -> "Details":
        """Leave out R2, which the sizes of the series would decide."""
        return replace(super().details(decoders, answers, new_classes), r2=None)

    def mistake_fields(
        self, answers: Sequence[Predictions], new_classes: list[str]
    ) -> tuple[Field, Field]:
        [head] = answers
        return Field("label", head.true), Field("prediction", head.predicted)

    def badness(self, answers: Sequence[Predictions]) -> NDArray[Any]:
        return np.asarray(answers[0].losses)
