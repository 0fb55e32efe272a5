"""The columns that `predict` writes, in whichever format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nirtrain.data.tasks.base import Field
from nirtrain.model.predictor import Outputs
from nirtrain.runs.trained import TrainedModel


@dataclass(frozen=True)
class Rows:
    """Some rows of the result."""

    given: Sequence[Field]
    predicted: Sequence[Field]
    added: Sequence[Field] = ()
    """The columns of `--unfamiliar` and `--reasons`."""

    @property
    def fields(self) -> list[Field]:
        return [*self.given, *self.predicted, *self.added]

    def names(self) -> list[str]:
        """Return a distinct name for each field. If two clash, the prediction keeps the name."""
        taken: set[str] = set()

        def distinct(name: str, suffix: str) -> str:
            while name in taken:
                name += suffix
            taken.add(name)
            return name

        predicted = [distinct(field.name, " (class)") for field in self.predicted]
        added = [distinct(field.name, " (added)") for field in self.added]
        given = [distinct(field.name, " (given)") for field in self.given]
        return given + predicted + added


def predicted_fields(model: TrainedModel, whole: Outputs, probabilities: bool) -> Iterator[Field]:
    is_alone = len(model.decoders) == 1
    for target, scorers in model.decoders:
        yield from target.fields(scorers, whole, probabilities=probabilities, is_alone=is_alone)
