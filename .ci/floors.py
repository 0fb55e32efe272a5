"""Prints the oldest version that pyproject.toml allows of each dependency, for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
for_users = (extras[name] for name in extras.keys() - {"test", "dev", "bench", "docs"})
frames = [each for each in extras["test"] if each.startswith(("pandas", "polars"))]
for requirement in sorted(set(project["dependencies"]).union(frames, *for_users)):
    if floor := re.match(r"([\w.-]+)>=([\d.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
