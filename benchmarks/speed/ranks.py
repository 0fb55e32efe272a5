"""Times MPI ranks of one thread each, beside one process and DistributedDataParallel."""

import argparse
import math
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks import processes
from benchmarks.arrays import write_arrays
from benchmarks.reporting import command_line, medians, print_header, print_row, thousands
from benchmarks.workloads import Workload, named

PEERS = ("torch-eager", "torch-compiled")


class DistributedPeer:
    """A PyTorch process for each rank. They warm up once, and serve every round."""

    def __init__(
        self, name: str, workload: Workload, arrays: tuple[Path, Path], ranks: int
    ) -> None:
        meeting = arrays[0].with_name(f"{name}.store")
        settings = {**processes.PEER_SETTINGS, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        command = [
            *processes.PYTHON,
            "-m",
            "benchmarks.peers.torch_distributed",
            name,
            workload.name,
            *arrays,
        ]
        self._processes = [
            subprocess.Popen(
                [*command, meeting, str(rank), str(ranks)],
                env=processes.environment(settings),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for rank in range(ranks)
        ]
        self.rate(steps=4)

    def rate(self, steps: int) -> float:
        for process in self._processes:
            print(steps, file=process.stdin, flush=True)
        answers = [process.stdout.readline() for process in self._processes if process.stdout]
        if not all(answers):
            raise SystemExit("a DistributedDataParallel process stopped; its error is above")
        return min(map(float, answers))

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.communicate()


def our_rate(config: Path, mpiexec: str, ranks: int) -> float:
    """Return the samples per second after the first epoch, which records the step."""
    launch = (mpiexec, "-n", ranks) if ranks > 1 else ()
    command = *launch, *processes.NIRTRAIN, "train", config, "--json", "--threads", 1
    with processes.on_cores(ranks):
        lines = processes.run(*command, folder=config.parent).records[1:]
    return float(sum(line["samples"] for line in lines) / sum(line["seconds"] for line in lines))


def measure(workload: Workload, options: argparse.Namespace, folder: Path) -> list[str]:
    arrays = write_arrays(workload, options.data, folder)
    steps = math.ceil(options.span / workload.step_seconds)
    epochs = 1 + math.ceil(steps * workload.batch / workload.samples)
    config = processes.write_config(workload.config(*arrays, epochs), folder / "net.yaml")
    timers = {
        "one": partial(our_rate, config, options.mpiexec, 1),
        "ranks": partial(our_rate, config, options.mpiexec, options.ranks),
    }
    with ExitStack() as stack:
        for name in options.peers:
            with processes.on_cores(options.ranks):
                peer = DistributedPeer(name, workload, arrays, options.ranks)
            timers[name] = partial(stack.enter_context(closing(peer)).rate, steps)
        one, several, *peers = medians(timers, options.rounds).values()
    cells = [workload.name, thousands(one), thousands(several), f"{several / one:.2f}x"]
    return cells + ([*map(thousands, peers), f"{several / max(peers):.2f}x"] if peers else [])


def main() -> None:
    parser = command_line(__doc__)
    usual = [named("cnn-keras"), named("cifar-quick")]
    parser.add_argument("--workloads", nargs="+", type=named, default=usual)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--span", type=float, default=0.8, help="seconds in one timing")
    parser.add_argument("--mpiexec", default=str(Path(sys.executable).with_name("mpiexec")))
    options = parser.parse_args()
    titles = [f"DDP, {name}" for name in options.peers]
    if options.peers:
        titles.append("To best DDP")
    print_header("Samples per second", "1 process", f"{options.ranks} ranks", "Gain", *titles)
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            print_row(*measure(workload, options, Path(scratch)))


if __name__ == "__main__":
    main()
