"""A column of free text. Its values are strings, and its features their scores for the targets."""

import base64
import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, final

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Fitting, Parsed, left_out, missing_summary
from nirtrain.data.kinds.goals import Goals
from nirtrain.data.kinds.protocol import ColumnKind, KindEncoder
from nirtrain.data.kinds.quantity import MANY
from nirtrain.data.kinds.ridge import fit_ridge
from nirtrain.data.kinds.tokens import SLOTS, Bags, Texts, pieces, spaced
from nirtrain.data.parser import Parser, stated_gaps
from nirtrain.data.samples import Fields
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.data.words import GAPS, fold
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

BLANK = spaced("")


@final
class Text(ColumnKind):
    """Its features are each goal's score by words; then by runs of characters; then a length."""

    config_key: ClassVar[str] = "text"
    learns_from_labels: ClassVar[bool] = True

    type: Literal["text"] = "text"
    goals: NonNegativeInt = 0
    weights: str = Field(default="", repr=False)
    """`table`, deflated, in Base64."""

    @property
    def width(self) -> int:
        return 2 * self.goals + 1

    @property
    def feature_roles(self) -> Fields:
        return Fields(numbers=dict.fromkeys(range(self.width), MANY))

    @cached_property
    def table(self) -> NDArray[np.float16]:
        """For each slot its rarity, the square of its IDF; then its weight for each goal.

        Sums of float16 are exact in float64, so their order does not matter.
        """
        content = zlib.decompress(base64.b64decode(self.weights))
        return np.frombuffer(content, "<f2").reshape(1 + self.goals, SLOTS)

    @classmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed["Text"]:
        kind = Text(name=column.name)
        return Parsed(kind, kind.parse(column, parser))

    def parse(self, column: Column, parser: Parser) -> Texts:
        cells, gaps = column.spelt(), parser.missing(self.name)
        return np.array([text_of(word, gaps) for word in cells.words], object)[cells.codes]

    def fit(self, values: Texts, fitting: Fitting) -> Parsed["Text | None"]:
        """Later rows are scored by the mean of the folds' weights, and a training row by the
        weights that never saw its label."""
        assert fitting.supervision
        texts = values[fitting.supervision.rows]
        goals = Goals.of(fitting.supervision)
        if (texts == texts[0]).all():
            return left_out("empty" if texts[0] == BLANK else "constant")
        counts = sum(np.bincount(Bags.of(texts[at]).slots, minlength=SLOTS) for at in pieces(texts))
        rarities = np.square(1 + np.log(len(texts) / np.maximum(counts, 2))).astype(np.float16)
        weights = fit_ridge(texts, rarities.astype(np.float32), goals)
        table = np.vstack([rarities, weights.mean(axis=1)], dtype="<f2")
        content = base64.b64encode(zlib.compress(table.tobytes(), 1)).decode()
        kind = Text(name=self.name, goals=len(weights), weights=content)

        weights -= table[1:, None]
        corrections = []
        for piece in pieces(texts):
            bags = Bags.of(texts[piece])
            slots = bags.slots + SLOTS * goals.folds[piece].astype(np.intp)[bags.owners // 2]
            own = Bags(slots, bags.owners, bags.starts)
            sums = np.array([bags.sums(rarities, float), *map(own.sums, weights)])
            corrections.append(features(sums[:, ::2], sums[:, 1::2])[:-1].T.astype(np.float32))
        summary = "text" + missing_summary(int(np.count_nonzero(values == BLANK)))
        return Parsed(kind, values, summary, np.concatenate(corrections))

    def declare(self, graph: Graph) -> Symbol:
        """Add an input of tokens, since ONNX can neither fold nor hash text."""
        return Symbol.input(graph, self.name, np.int64, (f"{self.name} tokens",), "tokens; -1 pads")

    @classmethod
    def encoder(cls, columns: Sequence["Text"]) -> "TextEncoder":
        return TextEncoder(columns)

    def encode(self, texts: Texts) -> NDArray[np.float64]:
        """Return the texts' features, with a row for each feature."""
        found = []
        for bags in (Bags.of(texts[piece]) for piece in pieces(texts)):
            sums = np.array([bags.sums(row, float) for row in self.table])
            found.append(features(sums[:, ::2], sums[:, 1::2]))
        return np.concatenate(found, axis=1)

    def encode_tokens(self, tokens: Any) -> Any:
        """Return the same features of an ONNX input."""
        padded = np.pad(self.table, ((0, 0), (0, 1)))
        table = Symbol(tokens.graph, tokens.graph.constant(padded, np.float16), padded.dtype)
        words = np.where(tokens < SLOTS // 2, tokens, -1)
        runs = np.where(tokens >= SLOTS // 2, tokens, -1)
        sums = [table.take(half, 1).astype(float).sum(2, keepdims=False) for half in (words, runs)]
        return features(*sums)


class TextEncoder(KindEncoder[Text]):
    dtype = object

    def read_row(self, row: Mapping[str, Any], config: DataConfig) -> list[Any]:
        texts = []
        for column in self.columns:
            cell = row[column.name]
            is_plain = isinstance(cell, str)
            texts.append(text_of(cell, stated_gaps(config, column.name)) if is_plain else None)
        return texts

    def stack_symbols(self, inputs: Sequence[Symbol], config: DataConfig) -> Any:
        """Leave the inputs apart, as each has its own number of tokens."""
        return inputs

    def features(self, stacked: Any, found: Unfamiliar | None) -> list[Any]:
        blocks = []
        for column, texts in zip(self.columns, stacked, strict=True):
            if found:
                found.cells[column.name, "missing"] += int(np.count_nonzero(texts == BLANK))
            is_exported = isinstance(texts, Symbol)
            blocks.append(column.encode_tokens(texts) if is_exported else column.encode(texts))
        return blocks


def text_of(cell: str, gaps: Collection[str]) -> str:
    is_gap = len(cell) < 40 and ((key := fold(cell)) in GAPS or key in gaps)
    return BLANK if is_gap else spaced(cell)


def features(words: Any, runs: Any) -> Any:
    """Of the sums of `Text.table` over each cell's two bags: arrays, or ONNX symbols."""
    scores = [sums[1:] / np.sqrt(sums[:1]) for sums in (words, runs)]
    return np.concatenate([*scores, np.sqrt(np.sqrt(words[:1])) / 4])
