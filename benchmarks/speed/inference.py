"""Times `run.predict` beside ONNX Runtime on the run's export, on many new rows and on one."""

import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import nirtrain
from benchmarks import processes
from benchmarks.arrays import write_arrays
from benchmarks.reporting import command_line, medians, print_header, print_row, thousands
from benchmarks.workloads import Workload, add_workload_options, chosen

BATCHES = (4, 16, 64, 256, 1024, 4096)
SETTLING_SECONDS = 0.03
"""A pause for ONNX Runtime's threads, which spin after a call and would slow the next one."""

Predict = Callable[[NDArray[Any]], NDArray[Any]]


def onnx_runtime(path: Path, threads: int) -> Predict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    [port] = session.get_inputs()
    return lambda inputs: session.run(["probabilities"], {port.name: inputs})[0]


def in_batches(predict: Predict, batch: int, inputs: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([predict(inputs[at : at + batch]) for at in range(0, len(inputs), batch)])


def seconds_each(predict: Predict, inputs: list[NDArray[Any]], span: float) -> float:
    """Return the seconds for each sample, from predicting for about `span` seconds."""
    time.sleep(SETTLING_SECONDS)
    predict(inputs[0])
    samples = 0
    start = time.perf_counter()
    while (seconds := time.perf_counter() - start) < span:
        samples += sum(len(predict(some)) for some in inputs)
    return seconds / samples


def race(ours: Predict, peers: dict[str, Predict], inputs: list[Any], span: float, rounds: int):
    """Return nirtrain's time, and the time and name of the peer that wins a first trial."""
    timer = partial(seconds_each, inputs=inputs, span=span)
    best = min(peers, key=lambda name: timer(peers[name], span=span / 3))
    times = medians({"ours": partial(timer, ours), best: partial(timer, peers[best])}, rounds)
    return times["ours"], times[best], best


def compare(workload: Workload, options: Any, folder: Path) -> tuple[float, float]:
    count = max(workload.samples // 2, 64)
    paths = write_arrays(replace(workload, samples=2 * count), options.data, folder)
    inputs = np.load(paths[0])[count:]
    for path in paths:
        np.save(path, np.load(path)[:count])
    run = nirtrain.train(workload.config(*paths, 1), out=folder / "run", threads=options.threads)
    inputs = inputs.reshape(len(inputs), *(side for side in workload.shape if side > 1))
    ours = partial(run.predict, probabilities=True)
    exported = run.export()
    sessions = {f"{count}": onnx_runtime(exported, count) for count in {1, options.threads}}
    shared = sessions[f"{options.threads}"]
    np.testing.assert_allclose(ours(inputs[:64]), shared(inputs[:64]), atol=1e-4)

    batches = [batch for batch in BATCHES if len(inputs) / 1024 <= batch <= len(inputs)]
    batched = {f"{batch}": partial(in_batches, shared, batch) for batch in batches}
    timing = options.span, options.rounds
    our_time, peer_time, batch = race(ours, batched, [inputs], *timing)
    our_row, peer_row, _ = race(ours, sessions, list(inputs[:32, None]), *timing)
    array_ratio = peer_time / our_time
    row_ratio = peer_row / our_row
    array_cells = thousands(1 / our_time), thousands(1 / peer_time), batch, f"{array_ratio:.2f}x"
    row_cells = f"{our_row * 1e6:.1f} µs", f"{peer_row * 1e6:.1f} µs", f"{row_ratio:.2f}x"
    print_row(workload.name, *array_cells, *row_cells)
    return array_ratio, row_ratio


def main() -> None:
    parser = command_line(__doc__)
    add = parser.add_argument
    add_workload_options(parser)
    add("--threads", type=int, default=len(processes.CORES))
    add("--span", type=float, default=0.2, help="seconds in one timing (default: 0.2)")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("Net", "Array", "ONNX Runtime", "Its batch", "Ratio", "One row", "Its", "Ratio")
    ratios = []
    with processes.on_cores(options.threads):
        for workload in chosen(options):
            with tempfile.TemporaryDirectory() as folder:
                ratios.append(compare(workload, options, Path(folder)))
    for name, column in zip(("Arrays", "One row"), zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(column)
        print(f"{name}: geometric mean {mean:.2f}x; lowest {min(column):.2f}x.", file=sys.stderr)


if __name__ == "__main__":
    main()
