"""The results of `eval --by`."""

from nirtrain.display.figures import counted, short_name
from nirtrain.display.score_text import difference_cells, figure_text, with_error
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import plain_table, show_result
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.scores import Slice, TargetScores
from nirtrain.metrics.table import METRICS

MOST_VALUES_SHOWN = 30


def show_slices(target: TargetScores) -> None:
    """Show the main metric for each value, and the baseline beside it."""
    assert target.by is not None
    name = target.main_metric
    baselines = [baseline for baseline in target.baselines if name in baseline.values]
    rules = ["baseline"] if len(baselines) == 1 else [baseline.rule for baseline in baselines]
    print_result(f'\nBy "{short_name(target.by.column)}", worst first')
    table = plain_table(left=("value",), right=("samples", METRICS[name].label, *rules))
    for each in target.by.slices[:MOST_VALUES_SHOWN]:
        by_key = {x.key: x.values[name] for x in each.baselines if name in x.values}
        figures = (figure_text(name)(by_key.get(baseline.key)) for baseline in baselines)
        table.add_row(*_cells(each, name), *figures)
    show_result(table)
    _show_rest(target.by.slices)


def show_slice_differences(title: str, target: TargetScores) -> None:
    """Show a run's main metric for each value, and its difference from the first run's."""
    assert target.by is not None
    name = target.main_metric

    def difference(each: Slice) -> Score:
        return (each.difference or {}).get(name, Score())

    slices = sorted(target.by.slices, key=lambda x: METRICS[name].gain(difference(x).value or 0))
    print_result(f'\n{title} by "{short_name(target.by.column)}", worst difference first')
    table = plain_table(left=("value",), right=("samples", METRICS[name].label, "difference", ""))
    for each in slices[:MOST_VALUES_SHOWN]:
        table.add_row(*_cells(each, name), *difference_cells(name, difference(each)))
    show_result(table)
    _show_rest(slices)


def _cells(each: Slice, metric: str) -> list[str]:
    score = with_error(each.totals.metrics[metric], figure_text(metric))
    return [short_name(each.value, 36) or "(missing)", f"{each.samples:,}", score]


def _show_rest(slices: list[Slice]) -> None:
    if len(slices) > MOST_VALUES_SHOWN:
        print_result(f"--json has the other {counted(len(slices) - MOST_VALUES_SHOWN, 'value')}.")
