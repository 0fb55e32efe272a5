"""The made-up data that every platform trains on. It is written once, on Linux."""

import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import csv, parquet

ROWS = 240
WORDS = ["late", "broken", "lovely", "small", "très", "gift", "wrong", "size", "again", "größer"]
# Windows would sort these in another order, by its slash or by ignoring case.
REGIONS = ["N", "N1", "NE", "east", "West"]
FORMATS = [".png", ".jpg", ".webp", ".tif", ".bmp", ".gif"]


def write_data(folder: Path) -> None:
    chance = np.random.default_rng(0)
    orders = made_up_orders(chance)
    csv.write_csv(orders, folder / "orders.csv")
    parquet.write_to_dataset(orders.drop_columns("remark"), folder / "sales", ["region"])
    write_photographs(folder / "photographs", chance)
    write_scans(folder / "scans", chance)
    write_backbone(folder / "backbone")


def made_up_orders(chance: np.random.Generator) -> pa.Table:
    price = chance.lognormal(3, 1, ROWS).round(2)
    remarks = [" ".join(chance.choice(WORDS, 6)) for _ in range(ROWS)]
    days = chance.integers(0, 900, ROWS).tolist()
    is_broken = np.array(["broken" in remark for remark in remarks])
    returned = is_broken ^ (chance.random(ROWS) < 0.1)
    columns = {
        "ordered": [date(2022, 1, 1) + timedelta(day) for day in days],
        "region": chance.choice(REGIONS, ROWS),
        "price": price,
        "weight": pa.array(chance.normal(5, 2, ROWS), mask=chance.random(ROWS) < 0.1),
        "remark": remarks,
        "returned": np.where(returned, "yes", "no"),
    }
    return pa.table(columns)


def write_photographs(folder: Path, chance: np.random.Generator) -> None:
    """Write colour pictures of many sizes and formats, in two classes."""
    for index in range(24):
        height, width = chance.integers(20, 300, 2)
        pixels = chance.integers(0, 150, (height, width, 3), np.uint8)
        pixels[..., index % 2] += 100
        path = folder / ["Red", "green"][index % 2] / f"{index}{FORMATS[index // 4]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)


def write_scans(folder: Path, chance: np.random.Generator) -> None:
    """Write float pictures, which are resized in another way than 8-bit ones."""
    for index in range(16):
        values = chance.integers(0, 2**16, (30, 45)) * (1 + index % 2)
        path = folder / ["dim", "bright"][index % 2] / f"{index}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values.astype(np.float32)).save(path)


def write_backbone(folder: Path) -> None:
    """Write the tests' tiny ResNet. They can be imported only from the repository's root."""
    script = (
        "import pathlib, sys\n"
        "from tests.model.backbone import tiny\n"
        "tiny.save('resnet18', pathlib.Path(sys.argv[1]))"
    )
    root = Path(__file__).resolve().parents[2]
    subprocess.run([sys.executable, "-c", script, folder], cwd=root, check=True)
