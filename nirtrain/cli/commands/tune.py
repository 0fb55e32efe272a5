from dataclasses import asdict

from nirtrain.cli.options import (
    BackendOption,
    ConfigArgument,
    JsonOption,
    SetOption,
    ThreadsOption,
    read_config,
)
from nirtrain.display.streams import print_json


def command(
    config: ConfigArgument,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Recommend a learning rate and a batch size."""
    loaded = read_config(config, overrides)

    from nirtrain.backends import open_backend
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.tune import show_tuning
    from nirtrain.jobs.tune.recommend import tune

    progress = TerminalProgress()
    tuning = tune(loaded, open_backend(backend, threads, progress.say), progress)
    if as_json:
        evidence = asdict(tuning)
        print_json(evidence.pop("chosen") | {"lr": tuning.settings["lr"]["base"]} | evidence)
    else:
        show_tuning(tuning, loaded.config)
