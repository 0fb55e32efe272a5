"""Optimizer updates. The job that computes a piece of a gradient applies it while in cache."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numpy.lib.array_utils import byte_bounds

from nirtrain.backends.cpu.gradients import Piece
from nirtrain.backends.cpu.kernels.elementwise import Operand, apply
from nirtrain.backends.cpu.sources import Array
from nirtrain.backends.cpu.tape import Job, Times, existing
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.trace import Trace


@dataclass(frozen=True)
class Update:
    rule: Trace
    gradient: Array
    state: Sequence[Array]
    numbers: list[Operand]


def in_rounds(updates: list[Update]) -> list[list[Update]]:
    """Split the updates, in order, into rounds within which no two touch the same memory."""
    rounds: list[list[Update]] = [[]]
    touched: list[tuple[int, int]] = []
    for update in updates:
        spans = [byte_bounds(array) for array in (update.gradient, *update.state)]
        for start, end in spans:
            at = bisect_left(touched, (end,))
            if at and touched[at - 1][1] > start:
                rounds.append([])
                touched = []
        for span in spans:
            insort(touched, span)
        rounds[-1].append(update)
    return rounds


def jobs_for(updates: list[Update], pieces: list[Piece]) -> list[Job]:
    """Add the updates to the pieces' jobs, and to new jobs for gradients already in memory."""
    jobs = dict.fromkeys(piece.job for piece in pieces)
    ordered = sorted(pieces, key=_start)
    for update in updates:
        first, end = (bisect_left(ordered, at, key=_start) for at in byte_bounds(update.gradient))
        for start, piece in _covering(update.gradient, ordered[first:end]):
            span = slice(start, start + len(piece.memory))
            width = piece.out.step
            arrays = [Operand(existing(memory[span]).by(width)) for memory in update.state]
            inputs = [Operand(piece.out), *arrays, *update.numbers]
            apply(piece.job, update.rule, inputs, arrays, (1, 1, Times(width)))
            jobs[piece.job] = None
    return list(jobs)


def _start(piece: Piece) -> int:
    return piece.memory.ctypes.data


def _covering(gradient: Array, pieces: list[Piece]) -> Iterator[tuple[int, Piece]]:
    """Yield the pieces, and new ones for the gaps, each with its offset in the gradient."""
    done = 0
    for piece in *pieces, None:
        start = (_start(piece) - gradient.ctypes.data) // 4 if piece else len(gradient)
        gap = gradient[done:start]
        if len(gap):
            yield done, Piece(Job(-(-len(gap) // LANES)), gap, existing(gap).by(LANES))
        if piece:
            yield start, piece
            done = start + len(piece.memory)
