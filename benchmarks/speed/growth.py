"""Compares a growing batch with the decay that it replaces, when each update needs an exchange.

Two MPICH ranks train the bundled pair of configs. They are told that they share no host, so they
talk over TCP on loopback. Each round has another seed.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

from benchmarks import processes
from benchmarks.arrays import idx_paths
from benchmarks.recipes import config_path
from benchmarks.reporting import command_line, print_header, print_row

CONFIGS = "decay-the-rate", "grow-the-batch"
LINKS = {
    "tcp": {
        "MPIR_CVAR_NOLOCAL": "1",
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    },
    "shared-memory": {"UCX_TLS": "self,sm"},
}
LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/tx_bytes")


def train(name: str, link: str, seed: int, data: Path, mpiexec: str) -> dict[str, float]:
    settings = [f"--set=seed={seed}"]
    for section, split in ("train", "train"), ("test", "t10k"):
        inputs, labels = idx_paths(data / "fashion-mnist", split)
        settings += f"--set=data.{section}.inputs={inputs}", f"--set=data.{section}.labels={labels}"
    command = *processes.NIRTRAIN, "train", config_path(name), *settings, "--json", "--threads=1"
    with tempfile.TemporaryDirectory() as scratch:
        before = int(LOOPBACK_BYTES.read_text())
        done = processes.run(mpiexec, "-n", 2, *command, folder=Path(scratch), settings=LINKS[link])
        sent = int(LOOPBACK_BYTES.read_text()) - before
        (scores,) = processes.run(
            *processes.NIRTRAIN, "eval", "--json", folder=Path(scratch)
        ).records
    return {
        "accuracy": scores["accuracy"],
        "updates": sum(line["steps"] for line in done.records),
        "gigabytes": sent / 1e9,
        "training": sum(line["seconds"] for line in done.records),
        "whole": done.seconds,
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--mpiexec", default=str(Path(sys.executable).with_name("mpiexec")))
    options = parser.parse_args()
    print_header(
        "Link", "Config", "Test accuracy", "Updates", "GB on loopback", "Training, s", "Command, s"
    )
    for link in options.links:
        rounds = [
            [train(name, link, seed, options.data, options.mpiexec) for name in CONFIGS]
            for seed in range(options.rounds)
        ]
        for name, runs in zip(CONFIGS, zip(*rounds, strict=True), strict=True):
            accuracy = fmean(run["accuracy"] for run in runs)
            rest = (median(run[key] for run in runs) for key in ("gigabytes", "training", "whole"))
            print_row(
                link, name, f"{accuracy:.2%}", runs[0]["updates"], *map("{:.2f}".format, rest)
            )
        gains = (
            median(old[key] / new[key] for old, new in rounds) for key in ("training", "whole")
        )
        print_row(link, "gain", "", "", "", *map("{:.2f}x".format, gains))


if __name__ == "__main__":
    main()
