"""The kernels of `cpu.binned`. Each works on one panel of the weight, of `vectors` vectors.

A number with n bins has n + 1 rows in the table of running sums. Row r is the layer's response when
the first r bins are full and the others are empty.
"""

from collections.abc import Iterator, Sequence

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest, Table, Vectors
from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.values import Float


class Weight:
    """The arguments that give a panel's rows, and the gain and the scale of each row."""

    def __init__(self, rest: Rest, vectors: int) -> None:
        self.panel = Floats(rest.take())
        self.gains = Floats(rest.take())
        self.scales = Floats(rest.take())
        self.width = vectors * LANES
        self.lanes = range(0, self.width, LANES)

    def row(self, row: Int) -> list[Float]:
        return [self.panel[row * self.width + lane] for lane in self.lanes]

    def gain(self, row: Int) -> Float:
        gain: Float = (self.gains + row).load() * (self.scales + row).load()
        return gain.spread(LANES)


class Bins:
    """The arguments that say which rows of the weight belong to each number."""

    def __init__(self, rest: Rest) -> None:
        self._bounds = Table(rest.take())
        self._by_number = Table(rest.take())
        self._slopes = Floats(rest.take())
        self._means = Floats(rest.take())
        self._first_row = rest.take()

    def first_sum(self, number: Int) -> Int:
        """Return the row of the table at which the number's running sums begin."""
        row: Int = self._bounds[number] + number
        return row

    def count(self, number: Int) -> Int:
        count: Int = self._bounds[number + 1] - self._bounds[number]
        return count

    def at(self, number: Int, turn: Int) -> tuple[Int, Float, Float]:
        """Return a bin's row of the weight, its mean, and 1 if it ever fills or else 0."""
        index = self._by_number[self._bounds[number] + turn]
        fills = (self._slopes.spread(index) > 0).choose(1, 0)
        return self._first_row + index, self._means.spread(index), fills


class WeightGradients:
    """The arguments that take the gradients of the weight's panel and of the gains."""

    def __init__(self, rest: Rest, weight: Weight, *, accumulate: bool) -> None:
        self._weight = weight
        self._accumulate = accumulate
        self._of_panel = Floats(rest.take())
        self._of_gains = Floats(rest.take())
        self._adds_to_gains = rest.take()

    def write(self, row: Int, sums: Sequence[Float]) -> None:
        """`sums` is the gradient of the row times its gain and its scale."""
        weight, gain = self._weight, self._weight.gain(row)
        dot = gain.like(0)
        for lane, total, value in zip(weight.lanes, sums, weight.row(row), strict=True):
            place = row * weight.width + lane
            earlier = self._of_panel[place] if self._accumulate else 0
            self._of_panel[place] = total.fma(gain, earlier)
            dot = total.fma(value, dot)
        for half in 8, 4, 2, 1:
            dot += dot.shuffled(dot, [lane ^ half for lane in range(LANES)])
        earlier = (self._adds_to_gains > 0).choose((self._of_gains + row).load(1), 0)
        self._of_gains[row] = dot.shuffled(dot, [0]).fma((weight.scales + row).load(1), earlier)


def gain_kernel(
    code: Code, first: Int, count: Int, rows: Table, out: Floats, rest: Rest, *, vectors: int
) -> None:
    """Copy some rows of the weight, each times its gain."""
    weight = Weight(rest, vectors)
    for item in code.range(0, count):
        row = rows[first + item]
        gain = weight.gain(row)
        for lane, value in zip(weight.lanes, weight.row(row), strict=True):
            out[item * weight.width + lane] = value * gain


def gain_gradient_kernel(
    code: Code,
    first: Int,
    count: Int,
    rows: Table,
    sums: Floats,
    rest: Rest,
    *,
    vectors: int,
    accumulate: bool,
) -> None:
    """From the gradient of what `gain_kernel` wrote, write those of its rows and their gains."""
    weight = Weight(rest, vectors)
    gradients = WeightGradients(rest, weight, accumulate=accumulate)
    for item in code.range(0, count):
        own = sums + item * weight.width
        gradients.write(rows[first + item], [own[lane] for lane in weight.lanes])


def running_sums_kernel(
    code: Code, first: Int, count: Int, table: Floats, rest: Rest, *, vectors: int
) -> None:
    weight, bins = Weight(rest, vectors), Bins(rest)
    for number in code.range(first, first + count):
        sums = [Variable(code.zeros) for _ in weight.lanes]
        for turn in code.range(0, bins.count(number)):
            row, mean, _ = bins.at(number, turn)
            _add(sums, -(weight.gain(row) * mean), weight.row(row))
        out = table + bins.first_sum(number) * weight.width
        _store(out, sums)
        for turn in code.range(0, bins.count(number)):
            row, _, fills = bins.at(number, turn)
            _add(sums, weight.gain(row) * fills, weight.row(row))
            _store(out + (turn + 1) * weight.width, sums)


def locate_kernel(
    code: Code,
    samples: Int,
    pitch: Int,
    turns: Int,
    numbers: Floats,
    number_step: Int,
    starts: Floats,
    slopes: Floats,
    first_sums: Int,
    rows: Floats,
    fractions: Floats,
    out_step: Int,
) -> None:
    """Find each number's last bin that has started: its row in the table, and how full it is.

    `starts` and `slopes` have a line for each turn. A number that has run out of bins has a NaN
    there, which no value reaches. So the row lies within the table, whatever the number is.
    """
    for sample in code.range(0, samples):
        for channel in code.range(0, pitch, LANES):
            x = numbers[sample * number_step + channel]
            row = Variable(Vectors(first_sums, "int32")[channel])
            start, slope = Variable(starts[channel]), Variable(slopes[channel])
            for place in code.range(pitch + channel, turns * pitch, pitch):
                has_started = starts[place] <= x
                row.value += has_started.choose(row.value.like(1), 0)
                start.value = has_started.choose(starts[place], start.value)
                slope.value = has_started.choose(slopes[place], slope.value)
            rows[sample * out_step + channel] = row.value
            ramp = (x - start.value) * slope.value
            fraction = (ramp < 0).choose(0, (ramp > 1).choose(1, ramp))
            fractions[sample * out_step + channel] = fraction


def interpolate_kernel(
    code: Code,
    samples: Int,
    numbers: Int,
    at_once: Int,
    rows: Table,
    fractions: Floats,
    step: Int,
    table: Floats,
    out: Floats,
    out_step: Int,
    *,
    vectors: int,
) -> None:
    """Add each number's point between two rows of the table to `out`.

    All the samples take `at_once` numbers before the next, whose rows then stay in cache.
    """
    width = vectors * LANES
    lanes = range(0, width, LANES)
    for first in code.range(0, numbers, at_once):
        end = (first + at_once).at_most(numbers)
        for sample in code.range(0, samples):
            own = out + sample * out_step
            sums = [Variable(own[lane]) for lane in lanes]
            for place in code.range(sample * step + first, sample * step + end):
                below = table + rows[place] * width
                fraction = fractions.spread(place)
                _add(sums, 1 - fraction, [below[lane] for lane in lanes])
                _add(sums, fraction, [below[width + lane] for lane in lanes])
            _store(own, sums)


def list_kernel(
    code: Code,
    first: Int,
    count: Int,
    samples: Int,
    rows: Table,
    step: Int,
    all_lists: Table,
    list_step: Int,
    rest: Rest,
) -> None:
    """Link the samples in each of a number's bins into a list.

    Entry s names the sample after s, or is -1. The lists' heads follow those `samples` entries.
    """
    bins = Bins(rest)
    for item in code.range(0, count):
        number = first + item
        links = all_lists + item * list_step
        for turn in code.range(0, bins.count(number)):
            links[samples + turn] = code.int(-1).narrowed()
        heads = links + (samples - bins.first_sum(number))
        for sample in code.range(0, samples):
            row = rows[sample * step + number]
            links[sample] = heads[row].narrowed()
            heads[row] = sample.narrowed()


def bins_gradient_kernel(
    code: Code,
    first: Int,
    count: Int,
    samples: Int,
    all_lists: Table,
    list_step: Int,
    fractions: Floats,
    step: Int,
    dy: Floats,
    dy_step: Int,
    room: Floats,
    rest: Rest,
    *,
    vectors: int,
    accumulate: bool,
) -> None:
    """A bin takes all of `dy` from the samples in later bins, and a fraction from those in it.

    So the bins are summed from the last to the first, into `room`, with the total after them.
    """
    weight, bins = Weight(rest, vectors), Bins(rest)
    gradients = WeightGradients(rest, weight, accumulate=accumulate)
    at_once = vectors if 2 * vectors <= SUMS_IN_REGISTERS else 2
    for item in code.range(0, count):
        number = first + item
        turns = bins.count(number)
        links = all_lists + item * list_step
        totals = room + turns * weight.width
        for start in range(0, vectors, at_once):
            lanes = weight.lanes[start : start + at_once]
            later = [Variable(code.zeros) for _ in lanes]
            for back in code.range(1, turns + 1):
                turn = turns - back
                sums = [Variable(total.value) for total in later]
                for sample in _listed(code, links, links[samples + turn]):
                    slopes = [dy[sample * dy_step + lane] for lane in lanes]
                    _add(sums, fractions.spread(sample * step + number), slopes)
                    for total, slope in zip(later, slopes, strict=True):
                        total.value += slope
                _store(room + turn * weight.width + lanes[0], sums)
            _store(totals + lanes[0], later)
        for turn in code.range(0, turns):
            row, mean, fills = bins.at(number, turn)
            own = room + turn * weight.width
            centred = [totals[lane].fma(-mean, own[lane] * fills) for lane in weight.lanes]
            gradients.write(row, centred)


def _listed(code: Code, links: Table, head: Int) -> Iterator[Int]:
    sample = Variable(head)
    for _ in code.as_long_as(lambda: sample.value >= 0):
        current = sample.value
        sample.value = links[current]
        yield current


def _add(sums: Sequence[Variable[Float]], factor: Float, values: Sequence[Float]) -> None:
    for total, value in zip(sums, values, strict=True):
        total.value = factor.fma(value, total.value)


def _store(out: Floats, sums: Sequence[Variable[Float]]) -> None:
    for vector, total in enumerate(sums):
        out[vector * LANES] = total.value
