"""Runs `init` and `train` on photographs, beside the usual script, as whole processes.

The model is downloaded and the kernels are compiled beforehand. No picture or feature is cached.
"""

import tempfile
from pathlib import Path

from benchmarks.processes import NIRTRAIN, PYTHON, run
from benchmarks.reporting import command_line, print_header, print_row
from nirtrain.data import cache


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("folder", type=Path, help="with train/<class>/ and test/<class>/")
    parser.add_argument("--seeds", type=int, default=5, help="more heads on the same features")
    options = parser.parse_args()
    photos = options.folder.resolve()
    print_header("Contender", "Test accuracy", "Seconds")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "kernels").symlink_to(cache.folder().with_name("kernels"))

        def nirtrain(*words: object) -> float:
            settings = {"NIRTRAIN_CACHE_DIR": scratch}
            return run(*NIRTRAIN, *words, folder=folder, settings=settings).seconds

        def accuracy() -> float:
            command = *NIRTRAIN, "eval", "--json"
            done = run(*command, folder=folder, settings={"NIRTRAIN_CACHE_DIR": scratch})
            return done.records[0]["accuracy"]

        our_seconds = nirtrain("init", photos, "--out", "p.yaml") + nirtrain("train", "p.yaml")
        print_row("init and train", f"{accuracy():.1%}", f"{our_seconds:.1f}")
        for seed in range(1, options.seeds):
            changes = "--set", f"seed={seed}", "--set", f"data.split_seed={seed}"
            seconds = nirtrain("train", "p.yaml", *changes)
            print_row(f"train again, seed {seed}", f"{accuracy():.1%}", f"{seconds:.1f}")
        peer = run(*PYTHON, "-m", "benchmarks.peers.dinov2_script", photos, folder=folder)
        print_row("The script", f"{float(peer.output):.1%}", f"{peer.seconds:.1f}")
        print_row("Ratio", "", f"{our_seconds / peer.seconds:.2f}")


if __name__ == "__main__":
    main()
