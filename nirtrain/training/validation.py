"""One round of validation: the members' predictions, joined in the order of the samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nirtrain.data.samples import Samples
from nirtrain.metrics.predictions import Predictions
from nirtrain.model.predictor import Outputs, Predictor
from nirtrain.scoring.scorer import joined
from nirtrain.training.epoch import validate


class Validation:
    """The validation samples in parts: under `folds` one for each member, or else a single one."""

    def __init__(self, samples: Samples, members: int, keeps_outputs: bool) -> None:
        self.samples = samples
        self.is_out_of_fold = samples.fold is not None
        self._keeps_outputs = keeps_outputs
        self._parts = [samples]
        if samples.fold is not None:
            folds = samples.fold[samples.rows]
            plain = replace(samples, fold=None, weights=None)
            self._parts = [replace(plain, rows=plain.rows[folds == k]) for k in range(members)]
            self._in_order = np.argsort(np.argsort(folds, kind="stable"))
        self._results: dict[int, _Result] = {}

    def predict(self, predictor: Predictor, steps: int, part: int = 0) -> Iterator[None]:
        """Predict for one part, pausing now and then. Several threads may each do a part."""
        outputs: list[Outputs] = []
        kept = outputs if self._keeps_outputs else None
        answers = yield from validate(predictor, self._parts[part], steps, kept)
        self._results[part] = _Result(answers, outputs)

    def collect(self) -> tuple[list[Predictions], Outputs | None]:
        """Return each head's predictions for all the parts, and the outputs if they are kept."""
        results = [self._results.pop(part) for part in range(len(self._parts))]
        answers = joined(piece for result in results for piece in result.answers)
        pieces = [piece for result in results for piece in result.outputs]
        outputs = Outputs.joined(pieces) if pieces else None
        if not self.is_out_of_fold:
            return answers, outputs
        shares = self.samples.shares()
        answers = [head.take(self._in_order) for head in answers]
        answers = [replace(head, weights=head.weights * shares) for head in answers]
        if outputs:
            outputs = outputs._replace(
                outputs=outputs.outputs[self._in_order],
                predictions=outputs.predictions[self._in_order],
                losses=outputs.losses[self._in_order],
            )
        return answers, outputs


@dataclass(frozen=True)
class _Result:
    answers: list[list[Predictions]]
    outputs: list[Outputs]
