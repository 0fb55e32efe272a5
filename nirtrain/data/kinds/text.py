"""A column of free text. Its values are strings, and its features their scores for the targets."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, final

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Fitting, Parsed, left_out, missing_summary
from nirtrain.data.kinds.out_of_fold import OutOfFold
from nirtrain.data.kinds.protocol import ColumnKind, KindEncoder, RowValues
from nirtrain.data.kinds.quantity import MANY
from nirtrain.data.kinds.text_scores import TextScores
from nirtrain.data.kinds.tokens import BLANK, Texts, Tokenizer
from nirtrain.data.parser import Parser, stated_missing
from nirtrain.data.samples import Fields
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.data.words import MISSING_WORDS, fold
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

LONGEST_GAP_WORD = 40


@final
class Text(ColumnKind):
    config_key: ClassVar[str] = "text"
    learns_from_labels: ClassVar[bool] = True
    has_quantiles: ClassVar[bool] = False

    type: Literal["text"] = "text"
    tokenizer: Tokenizer = Tokenizer()
    goals: int = 0
    """The number of classes and quantities that a cell is scored for."""
    cut_cells: int = 0
    """The number of training cells that were longer than the tokenizer reads."""
    scores: TextScores | None = None
    out_of_fold: OutOfFold | None = None

    @classmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed["Text"]:
        cells = column.as_words()
        longest = Tokenizer().longest
        is_cut = cells.where([len(word) > longest for word in cells.words])
        kind = Text(name=column.name, cut_cells=int(np.count_nonzero(is_cut)))
        return Parsed(kind, kind.parse(cells, parser))

    def parse(self, column: Column, parser: Parser) -> Texts:
        cells = column.as_words()
        gaps = parser.missing(self.name)
        return np.array([self.value_of(word, gaps) for word in cells.words], object)[cells.codes]

    def value_of(self, cell: str, gaps: Collection[str]) -> str:
        if len(cell) < LONGEST_GAP_WORD and (fold(cell) in MISSING_WORDS or fold(cell) in gaps):
            return BLANK
        return self.tokenizer.spaced(cell)

    def fit(self, values: Texts, fitting: Fitting) -> Parsed["Text | None"]:
        # Only training needs these, so that `predict` starts sooner.
        from nirtrain.data.kinds.goals import Goals
        from nirtrain.data.kinds.text_fitting import fit_scores, stand_in_scores

        assert fitting.supervision
        texts = values[fitting.supervision.rows]
        if (texts == texts[0]).all():
            return left_out("empty" if texts[0] == BLANK else "constant")
        goals = Goals.of(fitting.supervision)
        if fitting.is_preview:
            scores = stand_in_scores(texts, len(goals.values))
            out_of_fold = None
        else:
            scores, out_of_fold = fit_scores(texts, goals)
        learnt = {"goals": scores.goals, "scores": scores, "out_of_fold": out_of_fold}
        return Parsed(self.model_copy(update=learnt), values, self._summary(values))

    def _summary(self, values: Texts) -> str:
        summary = "text" + missing_summary(int(np.count_nonzero(values == BLANK)))
        if self.cut_cells:
            summary += (
                f"; {self.cut_cells:,} cut to their first {self.tokenizer.longest:,} characters"
            )
        return summary

    @property
    def width(self) -> int:
        return 2 * self.scores.goals + 1 if self.scores else 0

    @property
    def feature_roles(self) -> Fields:
        by_words = range(self.goals)
        by_runs = range(self.goals, 2 * self.goals)
        return Fields(numbers=dict.fromkeys(range(self.width), MANY), scores=[by_words, by_runs])

    @property
    def may_show_labels(self) -> bool:
        return self.out_of_fold is None

    def correct_for_training(
        self, values: Texts, features: NDArray[np.float32], rows: NDArray[np.int64]
    ) -> None:
        if self.out_of_fold:
            features[rows, :-1] += self.out_of_fold.for_texts(values[rows])

    def declare(self, graph: Graph) -> Symbol:
        """Add an input of tokens, since ONNX can neither fold nor hash text."""
        return Symbol.input(graph, self.name, np.int64, (f"{self.name} tokens",), "tokens; -1 pads")

    @classmethod
    def encoder(cls, columns: Sequence["Text"]) -> "TextEncoder":
        return TextEncoder(columns)


class TextEncoder(KindEncoder[Text]):
    dtype = object

    def read_row(self, row: Mapping[str, Any], config: DataConfig) -> RowValues:
        texts = [BLANK] * len(self.columns)
        unread = []
        for at, column in enumerate(self.columns):
            cell = row[column.name]
            if isinstance(cell, str):
                texts[at] = column.value_of(cell, stated_missing(config, column.name))
            else:
                unread.append(at)
        return texts, unread

    def stack_symbols(self, inputs: Sequence[Symbol], config: DataConfig) -> Any:
        """Leave the inputs apart, as each has its own number of tokens."""
        return inputs

    def features(self, stacked: Any, found: Unfamiliar | None) -> list[Any]:
        blocks = []
        for column, texts in zip(self.columns, stacked, strict=True):
            assert column.scores
            if found:
                found.cells[column.name, "missing"] += int(np.count_nonzero(texts == BLANK))
            if isinstance(texts, Symbol):
                blocks.append(column.scores.exported_features(texts))
            else:
                blocks.append(column.scores.features(texts))
        return blocks
