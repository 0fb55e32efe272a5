"""Free text: its tokens, its regressions, its honesty, and every door that it comes through."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import nirtrain
from nirtrain.data.dataset import Earlier, load_labelled
from nirtrain.data.kinds import goals, text_models
from nirtrain.data.kinds.goals import MIXED_GOALS, Goals
from nirtrain.data.kinds.text_scores import places_of
from nirtrain.data.kinds.tokens import Bags, Tokenizer
from nirtrain.errors import InputError
from nirtrain.jobs.setup import same_data
from nirtrain.model.weights import read_tensors, write_tensors
from nirtrain.progress import SILENT
from nirtrain.runs.folder import RunFolder

spaced, LONGEST = Tokenizer().spaced, Tokenizer().longest
AWKWARD = [
    *("", " ", "a", "Ünïcödé \uff37ide ﬁn İ", "tab\tand\nline", "emoji 🙂🙂", "猫が好きです"),
    *("ภาษาไทยง่าย", "हिन्दी भाषा", "it's 3.5%, no?", "nul\0led", "ﷺ" * 400, "long word " * 900),
    *("यह अच्छा है। वह नहीं", "هل هذا جيد؟ نعم، جدا", "it\u2019s STRAẞE\u00ad 2\u00d73"),
]


def filler(count, words=6, seed=0):
    picks = np.random.default_rng(seed).integers(0, 26, (count, words, 3)) + ord("a")
    return np.array(
        [" ".join(bytes(w).decode() for w in row) for row in picks.astype("u1")], object
    )


def notes(count=300, seed=0):
    """The class is in one word of the note."""
    y = np.arange(count) % 3
    note = filler(count, seed=seed) + np.array([" apple", " banana", " cherry"], object)[y]
    size = np.random.default_rng(seed).normal(size=count).round(2)
    return pd.DataFrame({"size": size, "note": note, "y": np.array(list("abc"))[y]})


def saved(folder, table, name="train.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


def train(folder, table, name="run", threads=1, **settings):
    data = {"train": str(saved(folder, table, f"{name}.csv")), "target": "y", "text": ["note"]}
    config = {"epochs": 4, "minibatch": 16, "lr": 0.1, "data": data, "model": {"layers": ["dense"]}}
    return nirtrain.train(config | settings, out=folder / name, threads=threads)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("text"), notes())


@pytest.fixture(scope="module")
def manuals_tokens(repository):
    page = (repository / "docs/reference/export.md").read_text("utf-8")
    [block] = (b for b in re.findall(r"```python\n(.*?)```", page, re.S) if "def tokens" in b)
    exec(block, names := {})
    return names["tokens"]


def test_the_manual_makes_the_same_tokens(manuals_tokens):
    bags = Bags.of([spaced(cell) for cell in AWKWARD])
    assert len(bags.starts) == 2 * len(AWKWARD)
    for at, cell in enumerate(AWKWARD):
        assert bags.slots[bags.owners // 2 == at].tolist() == sorted(manuals_tokens(cell)), cell


def test_a_long_cell_is_cut():
    assert spaced("word " * 10**6) == spaced("word " * (LONGEST // 5))
    assert len(spaced("ﷺ" * 10**6)) <= 2 * LONGEST + 2


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("यह अच्छा है।", "यह अच्छा है ।"),
        ("نعم، جيد؟", "نعم ، جيد ؟"),
        ("It\u2019s", "it ' s"),
        ("Straße STRASSE", "strasse strasse"),
    ],
)
def test_signs_are_split_off_and_letters_folded(cell, words):
    assert spaced(cell) == f" {words} "


def test_a_saved_tokenizer_keeps_its_tokens():
    assert Tokenizer(longest=12, folds=False).spaced("Straße है। and more") == " straße है। a "


def test_cells_that_begin_alike_are_read_on_and_a_cut_is_told(tmp_path, load):
    table = notes(60)[["note", "y"]].assign(y=np.arange(60) % 3)
    table["note"] = "style " * 1000 + table["note"]
    table.loc[0, "note"] += " long" * LONGEST
    dataset = load(saved(tmp_path, table), target="y", text=["note"], task="regression")
    assert agreement(dataset.train) > 0.8
    assert dict(dataset.columns)["note"] == "text; 1 cut to their first 100,000 characters"


@pytest.mark.parametrize("is_hinge", [False, True])
def test_the_models_minimize_their_losses(monkeypatch, is_hinge):
    """The gradient of the weighted loss and the penalty is zero, without the model's own fold."""
    monkeypatch.setattr(text_models, "EPOCHS", 300)
    texts, chance = np.array(list(map(spaced, notes(30)["note"])), object), np.random.default_rng(0)
    y = np.where(np.arange(30) % 3, -1, 1) if is_hinge else chance.normal(size=30)
    weights, folds = chance.uniform(0.5, 2, 30), np.arange(30, dtype="i1") % 2
    bags = Bags.of(texts)
    used, places = np.unique(bags.slots, return_inverse=True)
    rarities = chance.uniform(1, 9, len(used)).astype("f4")
    wanted = Goals(y[None].astype("f4"), weights[None].astype("f4"), np.array([is_hinge]), folds)
    found = text_models.fit_models(texts, places_of(used), rarities, wanted)

    x = np.zeros((60, len(used)))
    x[bags.owners, places] = np.sqrt(rarities)[places]
    constants = np.tile(np.eye(2), (30, 1)) * is_hinge
    x = np.hstack([x / np.linalg.norm(x, axis=1, keepdims=True), constants])
    fitted = np.append(found.weights[0, 0] / np.sqrt(rarities), found.intercepts[0, 0])
    errors = y.repeat(2) - x @ fitted
    if is_hinge:
        errors[errors * y.repeat(2) < 0] = 0
    cost = (text_models.SQUARED_HINGE if is_hinge else text_models.RIDGE).cost
    pull = x.T @ (cost * (weights * (folds != 0)).repeat(2) * errors)
    assert np.abs(fitted).max() > 0.1
    np.testing.assert_allclose(fitted, pull, atol=1e-3)


def agreement(samples):
    """Of each split's first score with its label."""
    return np.corrcoef(samples.inputs[samples.rows, 0, 0, 0], samples.labels(0, samples.rows))[0, 1]


@pytest.mark.parametrize("alike", ["alone", "copies", "groups"])
def test_no_label_reaches_its_own_features(tmp_path, load, alike):
    """The labels are noise, which a regression on so many tokens learns by heart."""
    table = pd.DataFrame({"note": filler(400), "y": np.random.default_rng(1).normal(size=400)})
    keys = {"target": "y", "text": ["note"]}
    if alike != "alone":
        table = pd.concat([table] * 3)
    if alike == "groups":
        table = table.assign(shop=table["note"], note=table["note"] + " " + filler(1200, 1, 2))
        keys["group"] = "shop"
    dataset = load(path := saved(tmp_path, table), test=path, **keys)
    assert abs(agreement(dataset.train)) < 0.15
    assert agreement(dataset.test) > 0.8
    assert dataset.test.overlap.all()


def test_much_text_is_fitted_in_pieces(tmp_path, load, monkeypatch):
    monkeypatch.setattr(text_models, "AT_ONCE", 1000)
    table = notes(600).assign(y=np.arange(600) % 3).sort_values("y")[["note", "y"]]
    dataset = load(saved(tmp_path, table), target="y", text=["note"], task="regression")
    assert min(agreement(dataset.train), agreement(dataset.validation)) > 0.95


def test_many_classes_share_a_bounded_number_of_scores(tmp_path, monkeypatch):
    monkeypatch.setattr(goals, "MOST_GOALS", 30)
    y = np.arange(600) % 40
    table = pd.DataFrame({"note": filler(40, 1)[y] + " " + filler(600, 1, 1), "y": y.astype(str)})
    run = train(tmp_path, table.assign(y="c" + table["y"]))
    record = json.loads((run.folder / "run.json").read_text())
    assert record["preprocessing"]["columns"][0]["goals"] == MIXED_GOALS
    assert run.evaluate()["accuracy"] > 0.9


def many_classes(classes=12, rows=360, seed=1):
    y = np.arange(rows) % classes
    note = filler(classes, 1)[y] + " " + filler(rows, 2, seed)
    return pd.DataFrame({"note": note, "y": [f"c{at}" for at in y]})


SHORTCUT = {"layers": [{"type": "embedding", "text_scores": True}, "dense"], "init": "lecun"}


@pytest.mark.parametrize("task", ["classes", "tags", "quantity"])
def test_a_score_reaches_its_own_output_before_any_training(tmp_path, task):
    table, keys = many_classes(), {"target": "y", "text": ["note"]}
    if task == "tags":
        table["y"], keys["tags"] = table["y"] + "|" + table["y"].str.upper() + "x", {"y": "|"}
    elif task == "quantity":
        table["y"] = np.arange(360) % 12 * 1.5
    data = {"train": str(saved(tmp_path, table)), **keys}
    config = {"epochs": 1, "lr": 1e-9, "data": data, "model": SHORTCUT}
    run = nirtrain.train(config, out=tmp_path / "run")
    weights = read_tensors(run.folder / "model.safetensors")
    weights["layers.1.weight"] = np.zeros_like(weights["layers.1.weight"])
    start = tmp_path / "start.safetensors"
    write_tensors(start, {"": weights})
    run = nirtrain.train(config | {"model": SHORTCUT | {"weights": str(start)}}, out=tmp_path / "b")
    found = run.predict(many_classes(seed=2)[["note"]])
    if task == "quantity":
        assert np.corrcoef(found, table["y"])[0, 1] > 0.9
    else:
        said = [{*each} if task == "tags" else {each} for each in found]
        assert np.mean([a == {*b.split("|")} for a, b in zip(said, table["y"], strict=True)]) > 0.9


def test_init_adds_the_shortcut_for_many_classes_and_fits_nothing(
    tmp_path, cli, monkeypatch, manuals_tokens
):
    with monkeypatch.context() as patch:
        patch.delattr("nirtrain.data.kinds.text_fitting.fit_models")
        cli("init", saved(tmp_path, many_classes()), "--target", "y", status=0)
    assert "text_scores: true" in Path("train.yaml").read_text("utf-8")
    run = nirtrain.train("train.yaml", overrides=["folds=2", "epochs=3"], out="run")
    assert run.evaluate(many_classes(seed=2))["accuracy"] > 0.9

    session = pytest.importorskip("onnxruntime").InferenceSession(run.export())
    [found] = session.run(["probabilities"], {"note": np.array([manuals_tokens("abc def")])})
    np.testing.assert_allclose(
        found, run.predict({"note": "abc def"}, probabilities=True), atol=1e-6
    )

    saved(tmp_path, many_classes(9, seed=3))
    overrides = ["folds=2", "epochs=1", "model.weights=run"]
    assert nirtrain.train("train.yaml", overrides=overrides, out="other").finished


def test_each_target_and_tag_has_scores_though_labels_are_missing(tmp_path, load):
    table = notes().drop(columns="size").assign(price=np.arange(300) % 3 * 2.5 + 0.1)
    table["kinds"] = table["y"].map({"a": "red|round", "b": "long", "c": "red"})
    table.loc[::2, "price"] = np.nan
    keys = {"target": ["price", "y", "kinds"], "tags": {"kinds": "|"}, "text": ["note"]}
    dataset = load(saved(tmp_path, table), **keys)
    assert dataset.schema.columns[0].goals == 1 + 3 + 3
    scores = dataset.train.inputs[:, 0, 0]
    assert np.corrcoef(scores[::2, 0], np.arange(0, 300, 2) % 3)[0, 1] > 0.95
    assert np.corrcoef(scores[:, 3], table["y"] == "c")[0, 1] > 0.95


def test_a_row_has_one_answer(run):
    later = pd.DataFrame({"size": 0.5, "note": [*AWKWARD, "NA", None, 12, "Apples!"]})
    together = run.predict(later, probabilities=True)
    for at, row in enumerate(later.to_dict("records")):
        assert (run.predict(row, probabilities=True) == together[at]).all(), row
    assert (together[-4:-2] == together[0]).all()
    assert together[-1].argmax() == 0


def test_a_column_left_blank_is_remarked_on(run):
    assert run.evaluate(notes(9).assign(note=""))["unfamiliar"] == {"note": {"missing": 9}}


def test_explain_names_the_column(run):
    importance = run.explain()["importance"]
    assert importance["note"] > 10 * abs(importance["size"])


def test_onnx_agrees(run, manuals_tokens):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    cells = [*AWKWARD, *notes(9, seed=1)["note"]]
    rows = list(map(manuals_tokens, cells))
    padded = np.array([row + [-1] * (max(map(len, rows)) - len(row)) for row in rows])
    onnx.checker.check_model(path := run.export(), full_check=True)
    inputs = {"size": np.ones(len(cells)), "note": padded}
    [found] = runtime.InferenceSession(path).run(["probabilities"], inputs)
    expected = run.predict(pd.DataFrame({"size": 1.0, "note": cells}), probabilities=True)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_it_resumes_to_the_same_bytes_on_other_threads(run, tmp_path):
    begun = train(tmp_path, notes(), threads=2, epochs=2)
    resumed = nirtrain.load(begun.folder, threads=2).resume(4)
    for name in "model.safetensors", "preprocessing.safetensors":
        assert (resumed.folder / name).read_bytes() == (run.folder / name).read_bytes()
    saved(tmp_path, notes().replace({notes()["note"][5]: "edited"}), "run.csv")
    with pytest.raises(InputError, match="data has changed"):
        resumed.resume(5)


def test_old_rows_stay_out_of_fold_in_runs_that_start_from_others(tmp_path):
    """The labels are noise, so only a row's own label could make its score fit."""
    chance = np.random.default_rng(1)
    old = pd.DataFrame({"note": filler(300), "y": chance.normal(size=300)})
    new = pd.DataFrame({"note": filler(100, seed=1), "y": chance.normal(size=100)})
    latest = train(tmp_path, old, "may", epochs=1)
    for name, table in ("june", new), ("july", pd.concat([new, old[::-1]])):
        model = {"layers": ["dense"], "weights": str(latest.folder)}
        latest = train(tmp_path, table, name, epochs=1, model=model)
    folder = RunFolder(latest.folder)
    dataset = same_data(folder, folder.config(), folder.record(), SILENT)
    assert agreement(dataset.train) < 0.15
    run = Earlier(dataset.schema, dataset.membership)
    assert agreement(load_labelled(tmp_path / "july.csv", folder.config().config.data, run)) > 0.6


def test_the_weights_have_a_file_of_their_own(run, tmp_path):
    assert (run.folder / "run.json").stat().st_size < 10_000
    other = train(tmp_path, notes(seed=1), epochs=1).folder / "preprocessing.safetensors"
    for name, problem in ("swapped", "not among the run's"), ("lost", "no such file.*restore it"):
        copy = shutil.copytree(run.folder, tmp_path / name)
        (copy / other.name).unlink()
        if name == "swapped":
            shutil.copy(other, copy)
        with pytest.raises(InputError, match=problem):
            nirtrain.load(copy).predict(notes(3))


def test_init_tells_text_from_ids_and_categories(tmp_path, cli):
    han = np.random.default_rng(0).integers(0x4E00, 0x5000, (300, 5))
    table = notes().assign(
        chinese=["".join(map(chr, row)) for row in han],
        ticket=[f"T{at % 250}x" for at in range(300)],
        customer=[f"Customer {at}" for at in range(300)],
        town=filler(20, 2)[np.arange(300) % 20],
    )
    cli("init", saved(tmp_path, table), "--target", "y", status=0)
    data = yaml.safe_load(Path("train.yaml").read_text("utf-8"))["data"]
    assert (data["text"], data["ignore"]) == (["note", "chinese"], ["ticket"])


def test_an_estimator_takes_text_alone_without_spaces():
    estimators = pytest.importorskip("nirtrain.sklearn")
    y, han = np.arange(300) % 2, np.random.default_rng(0).integers(0x4E00, 0x4F00, (300, 6))
    han[:, 3] = np.where(y, ord("猫"), ord("犬"))
    x = pd.DataFrame({"note": ["".join(map(chr, row)) for row in han]})
    fitted = estimators.Classifier(overrides=["epochs=5", "folds=null"]).fit(x[:200], y[:200])
    assert pickle.loads(pickle.dumps(fitted)).score(x[200:], y[200:]) > 0.95
