"""Measures what `measure_norms` adds to an epoch, and what a layer costs as a plug-in."""

import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import nirtrain
from benchmarks.arrays import write_arrays
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.workloads import Workload, named
from nirtrain import plugins

EPOCHS = 8


@plugins.layer("my_layer_norm")
def my_layer_norm(layer: Any, x: Any, *, eps: float = 1e-5) -> Any:
    weight = layer.parameter("weight", (x.channels,), start=1)
    bias = layer.parameter("bias", (x.channels,))
    return (x - x.mean("channels")) * (x.var("channels") + eps) ** -0.5 * weight + bias


def with_plugin(layers: Any) -> list[Any]:
    """Return the layers with the plug-in in place of each `layer_norm`."""
    changed = []
    for layer in layers:
        if isinstance(layer, dict) and layer["type"] == "residual":
            layer = layer | {"layers": with_plugin(layer["layers"])}
        changed.append("my_layer_norm" if layer == "layer_norm" else layer)
    return changed


def epoch_seconds(workload: Workload, data: Path, **settings: Any) -> float:
    """Return the median time of the epochs after the first, which records the programs."""
    with tempfile.TemporaryDirectory() as folder:
        config = workload.config(*write_arrays(workload, data, Path(folder)), EPOCHS)
        run = nirtrain.train(config | settings, out=Path(folder, "run"))
        return statistics.median(line["seconds"] for line in run.history[1:])


def main() -> None:
    options = command_line(__doc__).parse_args()
    timed = partial(epoch_seconds, data=options.data)
    transformer = named("vit-7-64-4-2")
    plugged = replace(transformer, layers=with_plugin(transformer.layers))
    pairs = {
        f"measure_norms, {workload.name}": (
            partial(timed, workload),
            partial(timed, workload, measure_norms=True),
        )
        for workload in map(named, ("mlp-small", "vgg"))
    }
    pairs["layer_norm as a plug-in"] = partial(timed, transformer), partial(timed, plugged)
    print_header("An epoch", "Without", "With", "Cost")
    for name, (plain, changed) in pairs.items():
        rounds = [(plain(), changed()) for _ in range(options.rounds)]
        times = [f"{1000 * statistics.median(each):.1f} ms" for each in zip(*rounds, strict=True)]
        cost = statistics.median(after / before - 1 for before, after in rounds)
        print_row(name, *times, f"{cost:+.1%}")


if __name__ == "__main__":
    main()
