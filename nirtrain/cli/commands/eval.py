from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from nirtrain.cli.options import (
    BackendOption,
    ForceOption,
    JsonOption,
    ThreadsOption,
    ThresholdOption,
)
from nirtrain.display.streams import print_json, print_message


def _least(name: str) -> Any:
    return typer.Option(metavar="0..1", help=f"Exit with status 1 below this {name}.")


def _most(name: str) -> Any:
    return typer.Option(metavar="X", help=f"Exit with status 1 above this {name}.")


def command(
    context: typer.Context,
    runs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RUN]...",
            help="A run folder, by default the one last trained from this directory; or several "
            "to compare on --data.",
            show_default=False,
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Score this data instead of the run's own.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The labels for an IDX or .npy --data.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score and check only this one target.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Also score each value of this column, worst first."),
    ] = None,
    threshold: ThresholdOption = None,
    mistakes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each sample's result, worst first.")
    ] = None,
    force: ForceOption = False,
    no_worse: Annotated[
        bool,
        typer.Option(
            "--no-worse",
            help="Exit with status 1 if the second of two runs is clearly worse on its metric.",
        ),
    ] = False,
    min_accuracy: Annotated[float | None, _least("accuracy")] = None,
    min_balanced_accuracy: Annotated[float | None, _least("balanced accuracy")] = None,
    min_f1: Annotated[float | None, _least("F1")] = None,
    min_auc: Annotated[float | None, _least("AUC")] = None,
    min_average_precision: Annotated[float | None, _least("average precision")] = None,
    max_cost: Annotated[float | None, _most("mean cost")] = None,
    max_log_loss: Annotated[float | None, _most("log loss")] = None,
    max_rmse: Annotated[float | None, _most("RMSE")] = None,
    max_mae: Annotated[float | None, _most("MAE")] = None,
    max_mase: Annotated[float | None, _most("MASE")] = None,
    max_wape: Annotated[float | None, _most("WAPE")] = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Score a run on its test data, or on other data.

    A run with no test data is scored on its validation data, or else on its training data.
    """
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.scores import show_scores
    from nirtrain.jobs.evaluate import answer, choose_samples, of_target, score_answers, source_of
    from nirtrain.jobs.gate import Gate, check_no_worse, parameter, require_finished
    from nirtrain.jobs.launch import launched_ranks
    from nirtrain.jobs.predict.mistakes import training_labels_hint, worst_first
    from nirtrain.jobs.predict.output import check_destination, save
    from nirtrain.jobs.slices import partition, with_slices
    from nirtrain.metrics.table import METRICS
    from nirtrain.metrics.to_json import comparison_json, scores_json
    from nirtrain.runs.trained import load_model

    progress = TerminalProgress()
    gate = Gate({name: context.params[parameter(name)] for name in METRICS})
    source = source_of(data, labels)
    folders: list[Path | None] = [*runs] if runs else [None]
    if no_worse and len(folders) != 2:
        raise typer.BadParameter("--no-worse takes two runs, as in: eval OLD NEW --data PATH")
    if len(folders) > 1 and not source:
        raise typer.BadParameter("to compare runs, name the data to score them on, with --data")
    if len(folders) > 1 and mistakes:
        raise typer.BadParameter("--mistakes takes one run")
    if len(folders) > 1 and gate:
        raise typer.BadParameter("a --min or --max option takes one run; for two, use --no-worse")
    ranks = launched_ranks()
    models = [
        load_model(run, backend, threads, progress, ranks).at_threshold(threshold)
        for run in folders
    ]
    if source and len(models) > 1:
        from nirtrain.display.comparison import show_comparison
        from nirtrain.jobs.compare import compare

        if no_worse:
            for model in models:
                require_finished(model)
        found = compare(models, source, progress, by)
        found = replace(found, runs=[of_target(run, target) for run in found.runs])
        if as_json:
            print_json(comparison_json(found))
        else:
            show_comparison(found)
        if no_worse:
            check_no_worse(found)
        return
    [model] = models
    if mistakes:
        check_destination(model, [path for path in (data, labels) if path], mistakes, "--mistakes")
    split, samples = choose_samples(model, source, progress)
    gate.check_applies(model, split)
    parts = None if by is None else partition(model, source, split, samples, by)
    answers = answer(model, split, samples, progress)
    scores = of_target(score_answers(model, split, samples, answers), target)
    scores = with_slices(scores, model, answers, parts)
    if mistakes and ranks.is_first:
        save([worst_first(model.schema, samples, answers, target)], mistakes, force, "--mistakes")
        print_message(f"Wrote {mistakes}")
        if split == "test":
            print_message(training_labels_hint(model, mistakes))
    if as_json:
        print_json(scores_json(scores))
    else:
        show_scores(scores)
    gate.check(scores)
