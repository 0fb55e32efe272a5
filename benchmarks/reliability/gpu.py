"""Check the cuda back end on a real GPU: parity, compute-sanitizer, accuracy and speed."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import processes
from benchmarks.accuracy.published import ALLOWED_SHORTFALL, PUBLISHED
from benchmarks.arrays import write_arrays
from benchmarks.recipes import train_recipe
from benchmarks.reporting import command_line, medians, print_header, print_row, thousands
from benchmarks.workloads import SEVEN, Workload
from nirtrain.backends import open_backend
from nirtrain.errors import NirtrainError

RECIPE = "keras-cnn"
TARGETS = {"eager": 4.0, "graph": 1.3}
SAMPLES, EPOCHS = 60_000, 3
PYTEST = *processes.PYTHON, "-m", "pytest", "-q", "tests/cuda", "tests/backends"
SANITIZERS = "memcheck", "racecheck", "initcheck", "synccheck"


def passes(*command: str) -> bool:
    settings = os.environ | {"NIRTRAIN_TEST_GPU": "1"}
    return subprocess.run(command, cwd=processes.ROOT, env=settings).returncode == 0


def parity(options: argparse.Namespace) -> bool:
    return passes(*PYTEST)


def sanitizer(options: argparse.Namespace) -> bool:
    program = shutil.which("compute-sanitizer")
    if program is None:
        print("compute-sanitizer, from the CUDA toolkit, is not on the PATH")
        return False
    # The back end checks each driver call itself, and the bindings probe for newer functions.
    watched = program, "--error-exitcode=1", "--report-api-errors=no", "--launch-timeout=0"
    small = *PYTEST, "-k", "not full_size and not large and not test_cpu"
    clean = [passes(*watched, f"--tool={tool}", *small) for tool in SANITIZERS]
    return all(clean)


def accuracy(options: argparse.Namespace) -> bool:
    mean = statistics.mean(
        100 * train_recipe(RECIPE, options.data, f"seed={seed}", backend="cuda")[1]
        for seed in range(options.rounds)
    )
    print(f"{RECIPE}.yaml: {mean:.2f}% over {options.rounds} seeds; published {PUBLISHED[RECIPE]}%")
    return mean >= PUBLISHED[RECIPE] - ALLOWED_SHORTFALL


def our_rate(workload: Workload, arrays: tuple[Path, Path]) -> float:
    """Of `nirtrain train`, leaving out the first epoch, in which kernels compile."""
    with tempfile.TemporaryDirectory() as scratch:
        config = workload.config(*arrays, 1 + EPOCHS)
        path = processes.write_config(config, Path(scratch, "net.yaml"))
        command = *processes.NIRTRAIN, "train", path, "--backend", "cuda", "--json"
        lines = processes.run(*command, folder=Path(scratch)).records[1:]
    return sum(line["samples"] for line in lines) / sum(line["seconds"] for line in lines)


def speed(options: argparse.Namespace) -> bool:
    import torch

    from benchmarks.peers.torch_gpu import GpuPeer, tune

    if not torch.cuda.is_available():
        print("this PyTorch cannot use the GPU; install a CUDA build of it")
        return False
    tune(tf32=not options.no_tf32)
    theirs = "float32" if options.no_tf32 else "TF32 where the card has it"
    print(f"Samples per second on {torch.cuda.get_device_name()}.")
    print(f"nirtrain: float32. PyTorch {torch.__version__}: {theirs}.")
    print_header("Workload", "nirtrain", *(f"PyTorch, {peer} (ratio)" for peer in TARGETS))
    ratios: dict[str, list[float]] = {peer: [] for peer in TARGETS}
    for workload in SEVEN:
        workload = replace(workload, samples=SAMPLES // workload.batch * workload.batch)
        with tempfile.TemporaryDirectory() as scratch:
            arrays = write_arrays(workload, options.data, Path(scratch))
            timers = {"nirtrain": partial(our_rate, workload, arrays)}
            for peer in TARGETS:
                timers[peer] = partial(GpuPeer(workload, arrays, peer == "graph").rate, EPOCHS)
            rates = medians(timers, options.rounds)
        for peer in TARGETS:
            ratios[peer].append(rates["nirtrain"] / rates[peer])
        cells = (f"{thousands(rates[peer])} ({ratios[peer][-1]:.2f}x)" for peer in TARGETS)
        print_row(workload.name, thousands(rates["nirtrain"]), *cells)
    means = {peer: statistics.geometric_mean(ratios[peer]) for peer in TARGETS}
    print()
    for peer, target in TARGETS.items():
        print(f"Geometric mean {means[peer]:.2f}x PyTorch, {peer}; the target is {target}x.")
    return all(means[peer] >= target for peer, target in TARGETS.items())


CHECKS = {check.__name__: check for check in (parity, sanitizer, accuracy, speed)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--no-tf32", action="store_true", help="hold PyTorch to float32")
    options = parser.parse_args()
    try:
        open_backend("cuda")
    except NirtrainError as error:
        raise SystemExit(str(error)) from None
    if failed := [name for name in options.checks if not CHECKS[name](options)]:
        raise SystemExit(f"failed: {', '.join(failed)}")
    print(f"passed: {', '.join(options.checks)}")


if __name__ == "__main__":
    main()
