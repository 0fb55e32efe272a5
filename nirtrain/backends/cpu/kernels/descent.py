"""The kernel of `backends.linear`, whose `descend_in_numpy` says the same more readably."""

from nirtrain.backends.cpu.code import Code, Floats, Int, Longs, Table, nonzero_bits
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.dual_step import next_duals
from nirtrain.backends.llvm.code import Variable


def descent_kernel(
    code: Code,
    steps: Int,
    order: Longs,
    starts: Longs,
    features: Table,
    values: Floats,
    pushes: Floats,
    curvatures: Floats,
    weights: Floats,
    duals: Floats,
    targets: Floats,
    costs: Floats,
    hinges: Floats,
) -> None:
    for step in code.range(0, steps):
        row = order[step]
        first, end = starts[row], starts[row + 1]
        scores = Variable(code.zeros)
        for entry in code.range(first, end):
            scores.value = scores.value + weights[features[entry] * LANES] * values.spread(entry)

        at = row * LANES
        before = duals[at]
        errors = targets[at] - scores.value
        sides = targets[at] * hinges[0]
        after = next_duals(before, errors, sides, costs[at], curvatures.spread(row))
        duals[at] = after
        change = after - before
        with code.when(nonzero_bits(change) != 0):
            for entry in code.range(first, end):
                place = features[entry] * LANES
                weights[place] = weights[place] + change * pushes.spread(entry)
