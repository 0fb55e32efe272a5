"""How many new pictures of its own classes, and foreign ones, `init`'s model calls unfamiliar."""

import argparse
import logging
import tempfile
from pathlib import Path

import nirtrain
from benchmarks.reporting import print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with train/<class>/ and test/<class>/")
    parser.add_argument("foreign", type=Path, nargs="+", help="folders of other pictures")
    options = parser.parse_args()
    logging.getLogger("nirtrain").setLevel(logging.ERROR)
    print_header("Pictures", "Count", "Called unfamiliar")
    with tempfile.TemporaryDirectory() as scratch:
        run = nirtrain.train(nirtrain.init(options.folder / "train"), out=Path(scratch, "run"))
        for folder in options.folder / "test", *options.foreign:
            marks = run.unfamiliar(folder)
            print_row(folder.name, len(marks), f"{marks.mean():.1%}")


if __name__ == "__main__":
    main()
