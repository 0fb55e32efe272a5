"""Files just as other programs save them give the right values, or an error that says why."""

import bz2
import csv
import io
import json
import lzma
import subprocess
import sys
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest

from nirtrain.config.data import DataConfig, InMemory
from nirtrain.data.read.formats import open_table
from nirtrain.data.read.layout import Expectation
from nirtrain.data.read.objects import column_of
from nirtrain.data.unlabelled import Unlabelled
from nirtrain.errors import DoubtError, InputError
from nirtrain.progress import SILENT

SMALL = "x,y\n" + "".join(f"{at / 4},{'ab'[at % 2]}\n" for at in range(30))


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def rows_of(path, names=(), header=None):
    table = open_table(path, DataConfig(train=path), Expectation(names, header, True))
    frame = table.frame(range(len(table.names)))
    return [list(row) for row in zip(*(column.texts() for column in frame.columns), strict=True)]


@pytest.mark.parametrize("block", [50, 2**20])
@pytest.mark.parametrize("delimiter", ["\t", "|"], ids=["tab", "bar"])
@pytest.mark.parametrize("step", [1, -1], ids=["text last", "text first"])
@pytest.mark.parametrize(
    "odd",
    [
        {0: '"it opens'},
        {350: '"it opens'},
        {5: '"it opens', 40: 'and closes"'},
        {5: '"it opens', 6: '"and again'},
        {5: '"Well" she said', 9: '"', 12: '"a" or "b"'},
    ],
)
def test_quote_marks_in_an_unquoted_file_are_text(write, monkeypatch, odd, step, delimiter, block):
    monkeypatch.setattr("nirtrain.data.read.text.BLOCK", block)
    rows = [[["junk", "wanted"][at % 2], odd.get(at, f"note {at}")][::step] for at in range(360)]
    text = lines([["y", "message"][::step], *rows], delimiter)
    assert rows_of(write(text), header=True) == rows
    assert rows_of(write(text + "\nSource: our mail\n"), ["y"]) == rows


def test_a_quoted_tsv_keeps_its_cells_of_several_lines(write):
    texts = ["def f():\n\treturn 1", 'say "hi"', "one\ntwo", *map("note {}".format, range(20))]
    rows = [["ab"[at % 2], text] for at, text in enumerate(texts)]
    file = io.StringIO()
    csv.writer(file, delimiter="\t").writerows([["y", "code"], *rows])
    assert rows_of(write(file.getvalue()), ["y"]) == rows


@pytest.mark.parametrize("delimiter", ",;")
def test_quotes_that_join_rows_are_told_of(load, write, delimiter):
    texts = {5: '"it opens', 20: 'and closes"', 30: '"a\nfew\nshort\nlines"'}
    rows = [["ab"[at % 2], at / 7, texts.get(at, "plain")] for at in range(60)]
    notes = load(write(lines([["y", "x", "text"], *rows], delimiter)), target="y").notes
    [note] = (note for note in notes if "as one row" in note)
    assert "lines 7 to 22" in note


def test_a_cell_past_the_limit_is_not_called_unclosed(write, monkeypatch):
    monkeypatch.setattr("nirtrain.data.read.text.BLOCK", 2000)
    monkeypatch.setattr("nirtrain.data.read.text.LONGEST_LINE", 1000)
    with pytest.raises(InputError, match=":32: a quoted cell runs past the limit of 1,000"):
        rows_of(write(SMALL + '1,"' + "word\n" * 1000 + '"\n'), ["y"])


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


PACKERS = {
    "zip": lambda data: zipped({"t.csv": data}),
    "a Mac's zip": lambda data: zipped({"d/": "", "d/t.csv": data, "__MACOSX/d/._t.csv": "x"}),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("packer", PACKERS)
def test_a_compressed_table_is_the_table(write, packer):
    packed = PACKERS[packer](SMALL.encode())
    assert rows_of(write(packed, "t.packed")) == rows_of(write(SMALL))
    for damaged in packed[:-30], packed[:70] + bytes(20) + packed[90:]:
        with pytest.raises(InputError, match=r"damaged|cannot be unpacked"):
            rows_of(write(damaged, "t.packed"))


@pytest.mark.parametrize("suffix", ["tar.gz", "feather", "pickle"])
def test_another_kind_of_file_is_not_blamed_on_its_encoding(tmp_path, suffix):
    frame = pytest.importorskip("pandas").read_csv(io.StringIO(SMALL))
    path = tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix}", frame.to_csv)(path)
    with pytest.raises(InputError, match="not a kind of file that nirtrain reads"):
        rows_of(path)


def test_an_archive_of_several_tables_names_them(write):
    with pytest.raises(InputError, match=r"holds 2 files \(train.csv, test.csv\); unpack it"):
        rows_of(write(zipped({"train.csv": SMALL, "test.csv": SMALL}), "all.zip"))


@pytest.mark.parametrize(
    "under",
    [
        ["How was the food?,Would you come again?,Comments,Did you tip?"],
        ["Rate the food that you had,Say whether you will return,Comments,Tip"],
        ["Food?,Is it near?,Comments,Tip", ",".join(['{"ImportId":"Q"}'] * 4)],
        ["Response,Response,Open-Ended Response,Response"],
    ],
)
def test_a_surveys_questions_are_no_respondent(load, write, under):
    answers = ["good", "very good", "poor"]
    rows = [[answers[at % 3], answers[at // 3 % 2], f"n{at}", "yn"[at % 2]] for at in range(60)]
    header = "\n".join(["Q1,Q2,Comments,Q3", *under, ""])
    path = write(header + lines(rows))
    assert rows_of(path) == rows
    reader = Unlabelled(load(path, target="Q3").schema, DataConfig(train=path), SILENT)
    for count in 60, 2:
        pieces = reader.pieces(write(header + lines(rows[:count]), "new.csv"))
        assert sum(len(piece.inputs) for piece in pieces) == count


def test_a_question_among_free_text_is_a_row(write):
    rows = [["Is it here?", "rare"], *([f"note {at}", "ab"[at % 2]] for at in range(60))]
    assert rows_of(write(lines([["text", "y"], *rows])), ["y"]) == rows


DAYS = [date(2022, 11, 1) + timedelta(3 * at) for at in range(60)]


@pytest.mark.parametrize("form", ["%d%m%Y", "%m%d%Y", "%Y%m%d", "%d%m%Y0930"])
@pytest.mark.parametrize("as_type", [str, int])
@pytest.mark.parametrize("keys", [{}, {"dates": ["day"]}])
def test_dates_without_separators_are_in_the_order_of_time(load, form, as_type, keys):
    columns = {"day": [as_type(day.strftime(form)) for day in DAYS], "y": np.arange(60) / 7}
    dataset = load(InMemory.of(columns), target="y", time="day", **keys)
    assert dataset.validation.rows.tolist() == list(range(54, 60))
    assert dict(dataset.columns)["day"].startswith("date, 2022-11-01 to ")


@pytest.mark.parametrize(
    "form", ["{:%d%m%y}", "{:%m%d%y}", "{:%m%Y}", "{:%V%Y}", "{0.day}{0.month}{0.year}"]
)
def test_short_dates_that_end_in_the_year_are_refused(load, refusal, write, form):
    path = write(lines([["day", "y"], *([form.format(d), d.day / 7] for d in DAYS)]))
    assert "with the year last" in refusal(path, target="y", time="day")
    assert load(path, target="y", time="day", numeric=["day"]).validation


def test_months_that_became_decimals_are_refused(refusal):
    columns = {"day": [float(f"{day:%m.%Y}") for day in DAYS], "y": np.arange(60) / 7}
    assert "with the year last" in refusal(InMemory.of(columns), target="y", time="day")


def test_an_unknown_form_of_date_is_told_how_to_be_written(refusal):
    columns = {"day": [f"{day:%d_%m_%Y}" for day in DAYS], "y": np.arange(60) / 7}
    assert "like 2023-01-31" in refusal(InMemory.of(columns), target="y", time="day")


@pytest.mark.parametrize(
    "times", [[f"{day:%y%m%d}" for day in DAYS], range(10_001_990, 10_002_050), range(42000, 42060)]
)
def test_other_numbers_are_in_their_own_order(load, write, times):
    path = write(lines([["day", "y"], *([time, at / 7] for at, time in enumerate(times))]))
    assert load(path, target="y", time="day").validation.rows.tolist() == list(range(54, 60))


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W", "h"])
def test_periods_in_parquet_are_dates(tmp_path, frequency):
    pd = pytest.importorskip("pandas")
    periods = pd.period_range("2020-01-01", periods=5, freq=frequency).insert(2, pd.NaT)
    path = tmp_path / "t.parquet"
    pd.DataFrame({"when": periods}).to_parquet(path)
    assert rows_of(path) == [[text] for text in column_of("when", periods.to_timestamp()).texts()]


def test_periods_are_dates_before_pandas_is_imported(tmp_path, repository):
    pd = pytest.importorskip("pandas")
    path = tmp_path / "t.parquet"
    pd.DataFrame({"when": pd.period_range("2020-02", periods=1, freq="M")}).to_parquet(path)
    code = (
        "import sys, pathlib; from nirtrain.data.read.formats import _parquet;"
        "print(_parquet(pathlib.Path(sys.argv[1])).frame([0]).columns[0].texts())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], cwd=repository, text=True)
    assert printed.strip() == "['2020-02-01']"


def test_spans_of_months_have_the_average_length():
    column = column_of("span", np.array([12, "NaT"], "timedelta64[M]"))
    assert column.holds == "durations" and column.blanks().tolist() == [False, True]
    assert column.values[0] == pytest.approx(365.2425 * 86_400)


@pytest.mark.parametrize(
    ("cells", "answers"),
    [
        (["1 room"] * 94 + ["2 rooms", "3 to 4", "more than 4"] * 2, [{"categorical": ["x"]}]),
        ([0, 1, 2] * 40 + ["3+"] * 3, [{"categorical": ["x"]}]),
        ([0, 1, 2] * 40 + ["1O"], None),
    ],
)
def test_recurring_answers_that_begin_with_numbers_may_be_categories(load, write, cells, answers):
    path = write(lines([["x", "y"], *([cell, at / 7] for at, cell in enumerate(cells))]))
    with pytest.raises(InputError) as caught:
        load(path, target="y")
    assert (caught.value.answers if isinstance(caught.value, DoubtError) else None) == answers


LISTS = {
    "Python": repr,
    "JSON": json.dumps,
    "tuples": lambda tags: repr(tuple(tags)),
    "sets": lambda tags: repr(set(tags)),
    "frozen sets": lambda tags: repr(frozenset(tags)),
    "Python 2": lambda tags: "[" + ", ".join(f"u{tag!r}" for tag in tags) + "]",
    "NumPy's repr": lambda tags: repr(np.array(tags, object)),
    "NumPy": lambda tags: str(np.array(tags)),
    "NumPy's scalars": lambda tags: repr(list(np.array(tags))),
}


@pytest.mark.parametrize("form", LISTS)
def test_tags_written_as_lists(load, refusal, form):
    names = ["dent, deep", "it's rust", "é|"]
    lists = [[name for bit, name in enumerate(names) if at >> bit & 1] for at in range(16)]
    cells = [LISTS[form](tags) for tags in lists]
    source = InMemory.of({"x": np.arange(17) / 3, "y": [*cells, ""]})
    assert "data.tags" in refusal(source, target="y")
    dataset = load(source, tags={"y": ","}, validation=0)
    assert dataset.schema.targets[0].tags == names
    assert dataset.train.targets.tolist() == [[name in tags for name in names] for tags in lists]
    damaged = InMemory.of({"x": np.arange(17) / 3, "y": [*cells, "['dent', 'ru..."]})
    assert "index 16" in refusal(damaged, tags={"y": ","})


def test_ranges_in_brackets_are_classes(load):
    source = InMemory.of({"x": np.arange(30) / 3, "y": ["[0, 9]", "[10, 19]"] * 15})
    assert load(source, target="y").schema.targets[0].classes == ["[0, 9]", "[10, 19]"]


def test_a_sparse_matrix_is_named_as_the_cause(refusal):
    sparse = pytest.importorskip("scipy.sparse")
    assert "sparse matrix" in refusal(
        InMemory.of((sparse.eye(30, format="csr"), np.arange(30) % 2))
    )
