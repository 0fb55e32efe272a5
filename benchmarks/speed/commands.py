"""Times every command as a whole process, and every call of the Python API.

Each runs on a small and a large input. The models are `init`'s, limited to one epoch, so that the
work around training shows. `fetch` is left out, as it waits for the network.
"""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import nirtrain
from benchmarks.made_tables import write_table
from benchmarks.processes import NIRTRAIN, run
from benchmarks.reporting import command_line, print_table
from nirtrain.config.load import load_config
from nirtrain.sklearn import Classifier

SIZES = {"table": (1000, 200_000), "images": (1000, 60_000)}
Seconds = dict[str, float]


def write_data(kind: str, count: int, folder: Path) -> Path:
    if kind == "table":
        return write_table(folder / "data.csv", count, 26)
    labels = np.arange(count) % 10
    pixels = np.random.default_rng(0).integers(0, 200, (count, 28, 28), np.uint8)
    pixels[np.arange(count), 2 * labels] += 50
    np.savez(folder / "data.npz", x=pixels, y=labels)
    return folder / "data.npz"


def commands(data: Path) -> Seconds:
    config = "data.yaml"
    one_epoch = ("--set", "epochs=1")
    lines = {
        "init": (data,),
        "plan": (config,),
        "train": (config, *one_epoch, "--out", "run"),
        "resume": ("--epochs", 2),
        "eval": ("--data", data),
        "predict": (data, "--out", "classes.csv"),
        "predict --probabilities": (data, "--out", "probabilities.csv"),
        **({"explain": ()} if data.suffix == ".csv" else {}),
        "report": (),
        "export": (),
        "tune": (config, *one_epoch),
        "sweep": (config, *one_epoch, "--vary", "lr.base=0.001,0.003"),
        "schema": (),
    }
    return {
        f"`{name}`": run(*NIRTRAIN, *name.split(), *rest, folder=data.parent).seconds
        for name, rest in lines.items()
    }


def calls(data: Path) -> Seconds:
    folder = data.parent
    is_table = data.suffix == ".csv"
    if is_table:
        given = pd.read_csv(data)
        inputs = given.drop(columns="label")
        labels = given["label"]
    else:
        given = inputs, labels = tuple(np.load(data).values())
    config = load_config(folder / "data.yaml").config.model_dump(exclude_unset=True)
    config |= {"epochs": 1, "data": config["data"] | {"train": given}}
    seconds = {}

    def timed(name: str, call: Callable[[], object]):
        start = time.perf_counter()
        result = call()
        seconds[name] = time.perf_counter() - start
        return result

    trained = timed("`train()`", lambda: nirtrain.train(config, out=folder / "from-memory"))
    timed("`resume()`", lambda: trained.resume(2))
    loaded = timed("`load()`", lambda: nirtrain.load(trained.folder, data=given))
    timed("`predict()`, first call", lambda: loaded.predict(inputs))
    timed("`predict()`", lambda: loaded.predict(inputs))
    timed("`evaluate()`", loaded.evaluate)
    timed("`evaluate(inputs, labels)`", lambda: loaded.evaluate(inputs, labels))
    timed("`export()`", loaded.export)
    if is_table:
        rows = inputs.to_dict("records")
        timed("`predict(dicts)`", lambda: loaded.predict(rows))
        timed("`explain()`", loaded.explain)
        classifier = Classifier(overrides=["epochs=1"])
        timed("`Classifier.fit`", lambda: classifier.fit(inputs, labels))
        timed("`Classifier.predict`", lambda: classifier.predict(inputs))
    return seconds


def measure(kind: str, count: int, folder: Path) -> Seconds:
    folder.mkdir()
    data = write_data(kind, count, folder)
    seconds = commands(data) | calls(data)
    shutil.rmtree(folder)
    return seconds


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("--kinds", nargs="*", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    logging.getLogger("nirtrain").setLevel(logging.ERROR)
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        for kind in options.kinds:
            measure(kind, SIZES[kind][0], Path(scratch, "data"))  # Fills the kernel cache.
            for count in SIZES[kind]:
                columns[f"{kind}, {count:,}"] = measure(kind, count, Path(scratch, "data"))
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = ([n, *(f"{c[n]:.3f}" if n in c else "" for c in columns.values())] for n in names)
    print_table(["Seconds", *columns], rows)


if __name__ == "__main__":
    main()
