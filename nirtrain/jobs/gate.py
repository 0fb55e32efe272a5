"""Bars that a finished run must clear on held-out data."""

import math
from collections.abc import Iterator

from nirtrain.errors import InputError, RunError
from nirtrain.jobs.evaluate import each_target
from nirtrain.runs.trained import TrainedModel
from nirtrain.scoring.metrics import METRICS, Scores

MOST_OVERLAP = 0.01
"""Even published test sets repeat a few training samples."""


def option(name: str) -> str:
    return f"--{'min' if METRICS[name].rises else 'max'}-{name.replace('_', '-')}"


class Gate:
    def __init__(self, **bars: float | None) -> None:
        self._bars = {name: bar for name, bar in bars.items() if bar is not None}
        for name, bar in self._bars.items():
            if METRICS[name].rises and not 0 <= bar <= 1:
                raise InputError(f"{option(name)} is from 0 to 1, as in 0.95, not {bar:g}")
            if not 0 <= bar < math.inf:
                raise InputError(f"{option(name)} is a number from 0 up, not {bar:g}")

    def __bool__(self) -> bool:
        return bool(self._bars)

    def check_applies(self, model: TrainedModel, split: str) -> None:
        if not self._bars:
            return
        if other := next((name for name in self._bars if name not in model.scorers.metrics), None):
            usable = ", ".join(map(option, model.scorers.metrics))
            problem = f"{option(other)} needs {METRICS[other].needs}; use one of {usable}"
        elif not model.is_finished:
            advice = model.record.failure or f"finish it with: {model.folder.command('resume')}"
            problem = f"a gate needs a finished run; {advice}"
        elif split == "training":
            problem = "a gate needs held-out data, and the run has none; name some with --data"
        else:
            return
        raise InputError(f"{model.folder.path}: {problem}")

    def check(self, scores: Scores) -> None:
        """A bar holds for each target that has its metric."""
        targets = each_target(scores)
        if self._bars and (names := scores.get("unlabelled")):
            raise InputError(
                f'{scores["run"]}: no sample has a label for "{names[0]}", so a gate cannot pass '
                "it; name other data, or gate one target with --target"
            )
        for name in self._bars:
            if not any(f"{METRICS[name].key}_se" in own for own in targets.values()):
                raise InputError(f"{option(name)} needs {METRICS[name].needs}; name another target")
        misses = [
            f'"{name}": {miss}' if name else miss
            for name, own in targets.items()
            for miss in self._misses(own)
        ]
        if misses:
            raise RunError("; ".join(misses))

    def _misses(self, scores: Scores) -> Iterator[str]:
        """The few copies of training samples that may be there do not count."""
        samples, copies = scores["samples"], scores["overlap"]
        if self._bars and copies > MOST_OVERLAP * samples:
            raise InputError(
                f"{scores['run']}: a gate needs held-out data, and {copies:,} of these {samples:,} "
                "samples are copies of training samples; remove the overlap"
            )
        without = f", without {copies:,} copies of training samples," if copies else ""
        for name, bar in self._bars.items():
            if f"{(metric := METRICS[name]).key}_se" not in scores:
                continue
            value = (scores["without_overlap"] if copies else scores).get(metric.key)
            if value is None:
                raise InputError(
                    f"{scores['run']}: these samples{without} have no {metric.label}, as a class "
                    "is absent; name other data with --data"
                )
            if value < bar if metric.rises else value > bar:
                side = "below" if metric.rises else "above"
                yield f"{metric.label} {value:.6g}{without} is {side} {option(name)} {bar:g}"
