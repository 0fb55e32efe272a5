"""Runs nirtrain's command line, and waits for a line of input after each line of output.

It uses only the entry point, so it drives whichever version of nirtrain is on the path.
"""

import io
import sys

from nirtrain.cli import main


class PacedOutput(io.TextIOWrapper):
    def write(self, text: str) -> int:
        written = super().write(text)
        if text.endswith("\n"):
            self.flush()
            if not sys.stdin.readline():
                sys.exit("the benchmark has gone")
        return written


if __name__ == "__main__":
    sys.stdout = PacedOutput(sys.stdout.detach(), encoding="utf-8")
    main()
