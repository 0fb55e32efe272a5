"""What the report's page says, read back with an HTML parser."""

import base64
import csv
import io
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nirtrain
from tests.portable import IS_WINDOWS

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

NUMPY = "--backend", "numpy"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.tables, self.charts, self.text = [], [], [], ""
        self._cell_start = self._title_start = 0
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self._cell_start = len(self.text)
        elif tag == "figcaption":
            self._title_start = len(self.text)
        elif tag == "svg":
            self.charts.append(self.text[self._title_start :].splitlines()[0])

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.tables[-1][-1].append(self.text[self._cell_start :].strip())

    def handle_data(self, data):
        self.text += data

    def table(self, first_heading):
        """Its rows, as dicts."""
        [(headings, *rows)] = [table for table in self.tables if table[0][0] == first_heading]
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def assert_inert(self):
        """It runs nothing and fetches nothing."""
        for tag, attributes in self.tags:
            assert tag not in ("script", "link", "iframe", "a")
            for name, value in attributes.items():
                assert not name.startswith("on")
                assert not name.endswith(("src", "href")) or value.startswith(("data:", "#"))


def train(cli, config, out, *overrides, status=0):
    cli("train", config, "--out", out, *NUMPY, *(f"--set={o}" for o in overrides), status=status)


def table_config(write_config, rows, **data):
    config = write_config({"train": "table.csv", "test": "table.csv", "target": "y"} | data)
    with config.with_name("table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return config


def test_one_run_shows_what_eval_and_predict_give(cli, write_config):
    train(cli, write_config(lr=0.001, minibatch={"size": 8, "schedule": "adaptive"}), "run")
    cli("report", *NUMPY, status=0)
    page, run, test = (
        Page("run/report.html"),
        nirtrain.load("run", backend="numpy"),
        np.load("test.npz"),
    )
    page.assert_inert()
    assert page.charts == [
        "Loss",
        "Accuracy",
        "Learning rate",
        "Batch size",
        "Calibration of the predicted class",
    ]
    assert "gradient noise scale" in page.text
    scores = run.evaluate()
    assert f"{scores['accuracy']:.2%}" in page.text
    assert [[int(row[c] or 0) for c in "012"] for row in page.table("")] == scores["confusion"]

    probabilities = run.predict(test["x"], probabilities=True)
    wrong = np.flatnonzero(probabilities.argmax(axis=1) != test["y"])
    worst = sorted(wrong, key=lambda at: probabilities[at, test["y"][at]])[:24]
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert len(images) > 1
    for at, image in zip(worst, images, strict=True):
        assert image["alt"] == f"index {at}"
        picture = Image.open(io.BytesIO(base64.b64decode(image["src"].partition(",")[2])))
        assert np.array_equal(picture, test["x"][at])


def test_a_regressions_mistakes_name_their_lines(cli, write_config):
    rows = [["x", "y"], *([f"{i % 13}.25", 1000.5 + i % 13] for i in range(60))]
    rows[3][1] = ""  # left out, which must not shift the later rows
    rows[40][1] = 1200
    train(cli, table_config(write_config, rows), "run")
    cli("report", *NUMPY, status=0)
    page = Page("run/report.html")
    worst = page.table("where")[0]
    assert (worst["where"], worst["y"], worst["x"]) == ("table.csv:41", "1,200.00", rows[40][0])
    assert {"RMSE", "Predicted against true"} <= set(page.charts)


def test_users_text_stays_text(cli, write_config):
    names = [
        "<script>f()</script>",
        '"><img src=x onerror=f>',
        "$\\frac{$ {{7*7}}",
        "a\x1b[1m\u202e",
    ]
    rows = [["</pre><iframe>", "y"], *([names[i % 3], names[i % 4]] for i in range(60))]
    config = table_config(write_config, rows, categorical=["</pre><iframe>"])
    run = "a&lt;b" if IS_WINDOWS else "<a href=x>"  # Windows allows no < in a name
    train(cli, config, run)
    train(cli, config, "other", "data.categorical=[]")
    cli("report", run, "--out", "one.html", *NUMPY, status=0)
    cli("report", run, "other", status=0)
    one, both = Page("one.html"), Page("report.html")
    for page in one, both:
        page.assert_inert()
        assert "</pre><iframe>" in page.text and run in page.text
    assert {row["class"] for row in one.table("class")} == {*names[:3], r"a\x1b[1m\u202e"}
    assert not {"\x1b", "\u202e"} & set(Path("one.html").read_text(encoding="utf-8"))


def test_many_classes_get_a_picture_of_the_matrix(cli, write_config):
    np.savez("many.npz", x=np.random.default_rng(0).normal(size=(150, 3)), y=np.arange(150) % 50)
    train(cli, write_config({"train": "many.npz", "test": None}), "run")
    cli("report", *NUMPY, status=0)
    page = Page("run/report.html")
    page.assert_inert()
    assert "Confusion matrix" in page.charts
    assert len(page.table("true")) == 15 and "x[2]" in page.table("where")[0]


def test_several_runs_show_the_keys_that_differ(cli, write_config):
    config = write_config()
    train(cli, config, "a/run")
    train(cli, config, "b/run", "lr.base=0.01", "model.layers.0.units=5", "keep=best")
    train(cli, config, "b/wild", "lr.base=1e30", status=1)
    cli("report", "a/run", "b", "b/run", status=0)
    page = Page("report.html")
    rows = page.table("run")
    assert [Path(row["run"]).as_posix() for row in rows] == ["a/run", "b/run", "b/wild"]
    assert [row["state"] for row in rows] == ["finished", "finished", "diverged"]
    assert list(rows[0])[-4:] == ["time", "model.layers.0.units", "lr.base", "keep"]
    assert [row["model.layers.0.units"] for row in rows] == ["8", "5", "8"]
    accuracy = nirtrain.load("a/run").history[-1]["val_accuracy"]
    assert rows[0]["validation accuracy"] == f"{accuracy:.2%}"
    drawn = [attributes.get("class") for tag, attributes in page.tags if tag == "g"]
    assert drawn.count("entry-0") == drawn.count("entry-1") == len(page.charts) == 11
    assert "name one run" in cli("report", "a/run", "b", "--data", "test.npz", status=2).err

    cli("report", "b/wild", *NUMPY, status=0)
    assert "training diverged" in Page("b/wild/report.html").text


def test_a_sweep_keeps_its_ranking(cli, write_config):
    grid = "--vary", "lr.base=0.0001,0.03,1e30", "--seeds", 2, "--threads", 1
    cli("sweep", write_config(), *grid, "--out", "sweep", *NUMPY, status=0)
    ranking = json.loads(Path("sweep/sweep.json").read_text())
    for run in ranking["rows"][1]["runs"]:
        shutil.rmtree(Path("sweep", run["folder"]))
    assert "no longer holds 2" in cli("report", "sweep", status=0).err
    page = Page("sweep/report.html")
    rows = page.table("rank")
    assert [row["lr.base"] for row in rows] == ["0.03", "-", "1e+30"]
    assert rows[0]["validation accuracy"].endswith(f"{ranking['rows'][0]['mean']:.2%}")
    assert rows[2]["validation accuracy"] == "2 of 2 diverged"
    assert ranking["verdict"] in page.text


def test_a_sweep_over_sizes_marks_the_critical_one(cli, write_config):
    """Its metrics are replaced by those of runs that need 50 (1 + 20 / size) updates to 90%."""
    grid = "--vary", "minibatch=4,8,24,72,0", "--vary", "lr=0.01,0.02", "--test"
    cli("sweep", write_config(epochs=1), *grid, "--out", "sweep", *NUMPY, status=0)
    for path in Path("sweep").glob("*/metrics.jsonl"):
        line = json.loads(path.read_text())
        needed = 50 * (1 + 20 / line["batch_size"]) * 0.02 / line["lr"]
        scores = (min(0.9 * n * line["steps"] / needed, 0.95) for n in range(1, 200))
        lines = (
            line | {"epoch": n, "step": n * line["steps"], "val_accuracy": score}
            for n, score in enumerate(scores, 1)
        )
        path.write_text("".join(json.dumps(each) + "\n" for each in lines))
    [found] = cli("report", "sweep", "--target-score", 0.9, "--json", status=0).lines
    critical = found["critical_batch_size"]
    assert [critical[key] for key in ("low", "value", "high")] == pytest.approx([20] * 3, rel=0.01)
    assert critical["updates"] == pytest.approx({"4": 300, "8": 175, "24": 275 / 3, "72": 575 / 9})
    page = Page("sweep/report.html")
    assert "at 90.00% validation accuracy is 20 (20 to 20)" in page.text
    assert "Add a rate above 0.02" in page.text
    assert ("g", {"class": "critical"}) in page.tags
    assert {f"Validation accuracy by {x}" for x in ("updates", "samples", "seconds")} < {
        *page.charts
    }
    rows = page.table("rank")
    assert rows[0]["test accuracy"].endswith("%")
    assert rows[-1]["validation accuracy"] == "invalid"

    assert "validation accuracy is 20 (" in cli("report", "sweep", status=0).out
    for score, advice in (0.99, "Train longer"), (0.001, "Set a lower validate_every"):
        [found] = cli("report", "sweep", "--target-score", score, "--json", status=0).lines
        assert found["critical_batch_size"]["value"] is None
        assert advice in found["critical_batch_size"]["advice"][1]
    assert "such as 0.84" in cli("report", "sweep", "--target-score", 84, status=2).err
    assert "fixed sizes" in cli("report", path.parent, "--target-score", 0.9, status=2).err


def test_a_run_without_its_data_keeps_its_curves(cli, write_config):
    train(cli, write_config(), "run")
    shutil.move("test.npz", "elsewhere.npz")
    assert "--data" in cli("report", *NUMPY, status=0).err
    page = Page("run/report.html")
    assert len(page.charts) == 4 and "Confusion" not in page.text
    cli("report", "--data", "elsewhere.npz", *NUMPY, status=0)
    assert "On the given data (30 samples)" in Page("run/report.html").text


def test_bad_input_writes_nothing(cli, write_config):
    train(cli, write_config(), "run")
    assert "no such run" in cli("report", "run", "nowhere", status=2).err
    metrics = Path("run/metrics.jsonl")
    metrics.write_text(metrics.read_text().replace('"steps": 5', '"steps": "5"'))
    assert "metrics.jsonl:1: damaged" in cli("report", "run", status=2).err
    assert not list(Path().rglob("*.html"))
