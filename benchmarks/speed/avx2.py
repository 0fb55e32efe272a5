"""Runs a benchmark with AVX-512 and AVX-VNNI hidden from nirtrain and from every peer alike.

python -m benchmarks.speed.avx2 speed.throughput --tasks train
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main(name: str, *options: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("hide_avx512.c"), Path(folder, "hide.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        command = sys.executable, "-m", f"benchmarks.{name}", *options
        return subprocess.run(command, env=os.environ | {"LD_PRELOAD": str(library)}).returncode


if __name__ == "__main__":
    has_name = sys.argv[1:] and not sys.argv[1].startswith("-")
    sys.exit(main(*sys.argv[1:]) if has_name else print(__doc__))
