"""Profiles the engine by kernel or by call, and shows the rate that each product reaches.

A clock is read after every call of the recorded programs, which adds about 15 ns to each.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import nirtrain
from benchmarks.arrays import write_arrays
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.speed import backbones
from benchmarks.workloads import named
from nirtrain.backends import open_backend
from nirtrain.backends.cpu import linker
from nirtrain.backends.cpu.code import Code, Int, Longs
from nirtrain.backends.cpu.driver import THREAD
from nirtrain.backends.cpu.kernels.product import product_kernel
from nirtrain.backends.cpu.tape import ITEMS, Call, Job, Offsets, Times
from nirtrain.backends.llvm.values import I64, intrinsic_call
from nirtrain.config.load import load_config
from nirtrain.config.root import Config
from nirtrain.data.dataset import load_dataset
from nirtrain.model.model import Model
from nirtrain.training.trainer import Trainer

MOST_CALLS = 20_000
MOST_THREADS = 64
WAITING = "between jobs"
PRODUCTS = {
    "floats": ("product", 1),
    "pairs": ("product in bfloat16", 2),
    "words": ("product in int8", 4),
}
"""The label of each kind of product, and the number of terms in each 32 bits of its factors."""

ticks = np.zeros((MOST_THREADS, MOST_CALLS, 2), np.int64)
"""The clock's ticks and the items, for each thread and call. Call 0 holds the latest reading."""

labels = [("", "", 0)]
"""Each call's kernel, its place and shape, and its multiply-adds for one item."""


def tick_kernel(code: Code, all_ticks: Longs, thread: Int, call: Int, items: Int) -> None:
    row = all_ticks + thread * (2 * MOST_CALLS)
    now = Int(code.builder, intrinsic_call(code.builder, "llvm.readcyclecounter", I64))
    row[2 * call] = row[2 * call] + (row[0] > 0).choose(now - row[0], 0)
    row[2 * call + 1] = row[2 * call + 1] + items
    row[0] = now


def describe(call: Call) -> tuple[str, str, int]:
    name = call.kernel.__name__.removesuffix("_kernel")
    if call.kernel is product_kernel:
        given = dict(zip(list(product_kernel.__annotations__)[1:], call.arguments, strict=False))
        rows, depth = (len(given[table].each) for table in ("rows", "columns"))
        width = given["width"]
        batches = given["batch_count"]
        batches = batches.factor if isinstance(batches, Times) else batches
        name, terms = PRODUCTS[dict(call.variant)["factors"]]
        depth *= terms
        return name, f"{batches} x {rows} x {depth} x {width}", batches * rows * depth * width
    sizes = [x.factor if isinstance(x, Times) else x for x in call.arguments[:3]]
    formula = dict(call.variant).get("formula")
    steps = f", {len(formula.steps)} steps on {formula.operands}" if formula else ""
    return (
        name,
        " x ".join(str(x) for x in sizes if not isinstance(x, Offsets | linker.Ref)) + steps,
        0,
    )


def clock_every_call() -> None:
    plain = linker.with_prefetching

    def tick(label: tuple[str, str, int], moment: int) -> Call:
        labels.append(label)
        arguments = ticks.ctypes.data, Times(1, THREAD), len(labels) - 1, ITEMS
        return Call(tick_kernel, (), arguments, moment)

    def clocked(job: Job, grain: int, *others: object) -> list[Call]:
        where = f"{grain} of {job.items} at once, "
        calls = [tick((WAITING, where, 0), linker.driver.ALWAYS)]
        for call in plain(job, grain, *others):
            name, shape, work = describe(call)
            name += "" if call.moment == linker.driver.ALWAYS else ", once a task"
            calls += call, tick((name, where + shape, work), call.moment)
        return calls

    linker.with_prefetching = clocked


def work(name: str, task: str, precision: str, data: Path, folder: Path) -> Callable[[], int]:
    """Return a function that does a little of the work, and returns its number of samples."""
    if name in backbones.MODELS:
        model, count = backbones.MODELS[name]
        features = backbones.ours(model, precision)
        pixels = backbones.noise(count)
        return lambda: len(features(pixels))
    if name.endswith(".yaml"):
        return training(load_config(Path(name)).config, most_steps=100)
    workload = replace(named(name), precision=precision)
    if task == "train":
        config = load_config(workload.config(*write_arrays(workload, data, folder), 1)).config
        return training(config, int(0.03 / workload.step_seconds) + 1)
    paths = write_arrays(replace(workload, samples=max(workload.samples // 2, 64)), data, folder)
    run = nirtrain.train(workload.config(*paths, 1), out=folder / "run")
    inputs = np.load(paths[0])[: 1 if task == "row" else None]
    inputs = inputs.reshape(len(inputs), *(side for side in workload.shape if side > 1))
    return lambda: len(run.predict(inputs, probabilities=True))


def training(config: Config, most_steps: int) -> Callable[[], int]:
    dataset = load_dataset(config.data, folds=config.folds)
    backend = open_backend("compiled")
    trainer = Trainer(Model(config, dataset.schema.problem(), backend), config, dataset.train)
    trainer.model.initialize(config.seed, dataset.train)
    trainer.begin_epoch(1)
    batch = min(config.minibatch.size, len(dataset.train))
    rates = np.full(min(len(dataset.train) // batch, most_steps), 1e-3)
    return lambda: len(trainer.train(0, batch, rates, 0).losses)


def report(title: str, seconds: float, by_call: bool) -> None:
    spent, items = ticks[:, : len(labels)].sum(0).T
    rows: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for (kernel, shape, work), used, count in list(zip(labels, spent, items, strict=True))[1:]:
        rows[f"{kernel}; {shape}" if by_call else kernel] += used / spent[1:].sum(), work * count
    print_header(title, "Share", "GFLOP/s")
    for label, (share, done) in rows.items() if by_call else sorted(rows.items(), key=_by_share):
        if share >= 0.004:
            print_row(label, f"{share:.1%}", f"{2e-9 * done / share / seconds:.0f}" if done else "")


def _by_share(row: tuple[str, np.ndarray]) -> float:
    return -row[1][0]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("names", nargs="+", help="workloads, backbones or YAML files")
    parser.add_argument("--task", choices=("train", "predict", "row"), default="train")
    parser.add_argument("--precision", choices=backbones.PRECISIONS, default="float32")
    parser.add_argument("--calls", action="store_true", help="a row for each call, in order")
    parser.add_argument("--span", type=float, default=0.5, help="seconds (default: 0.5)")
    options = parser.parse_args()
    clock_every_call()
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            run = work(name, options.task, options.precision, options.data, Path(folder))
            run()
            ticks[:, : len(labels)] = 0
            samples = 0
            start = time.perf_counter()
            while (seconds := time.perf_counter() - start) < options.span:
                samples += run()
        report(f"{name}, {samples / seconds:,.1f} a second", seconds, options.calls)
        del labels[1:]


if __name__ == "__main__":
    main()
