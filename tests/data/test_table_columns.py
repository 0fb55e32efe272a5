"""What each kind of column, and of target, becomes."""

import csv
import datetime
import io

import numpy as np
import pytest

from nirtrain.errors import InputError

ROWS = 120
LABELS = ["no", "yes"] * (ROWS // 2)
NUMBERS = [(i * 37 % 101) / 4 + 0.25 for i in range(ROWS)]


def table(**columns):
    csv.writer(file := io.StringIO()).writerows([columns, *zip(*columns.values(), strict=True)])
    return file.getvalue()


@pytest.fixture
def read(load, write):
    """The unscaled features of one column, and what the summary says of it."""

    def read_column(cells, name="cells", **keys):
        text = table(first=NUMBERS, **{name: cells}, y=LABELS)
        dataset = load(write(text), target="y", validation=0, **{"normalize": "none"} | keys)
        return dataset.train.inputs[:, 0, 0, 1:], dict(dataset.columns)[name]

    return read_column


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$1,234.50", 1234.5),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("\u22123.5", -3.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("-1.5E-2", -0.015),
        ("R$ 12.5", 12.5),
        ("-CHF 1'234.5", -1234.5),
        ("12.5 kr", 12.5),
        ("\uff11\uff12.5", 12.5),
    ],
)
def test_ways_to_write_a_number(read, cell, value):
    features, _ = read([cell, *(number * 1e5 for number in NUMBERS[1:])])
    assert features.shape[1] == 1 and features[0, 0] == np.float32(value)


@pytest.mark.parametrize("first_euro", [60, 119])
def test_two_currencies_are_never_one_number(read, first_euro):
    dollars, euros = ([f"{sign}{number}" for number in NUMBERS] for sign in "$\u20ac")
    with pytest.raises(InputError, match=f'"{euros[first_euro]}" in column "cells"'):
        read(dollars[:first_euro] + euros[first_euro:])


def test_gaps_get_the_training_median_and_an_indicator(load, write):
    cells = ["", "NA", "n/a", "NaN", "?", *NUMBERS[5:]]
    dataset = load(write(table(x=cells, y=LABELS)), target="y", normalize="none", validation=0.5)
    features = dataset.train.inputs[:, 0, 0]
    median = np.median([NUMBERS[row] for row in dataset.train.rows if row >= 5])
    assert features[:6].tolist() == [[median, 1]] * 5 + [[NUMBERS[5], 0]]
    assert dict(dataset.columns)["x"].endswith("5 missing")


def test_a_large_offset_loses_no_detail(load, write):
    dataset = load(write(table(x=[1.7e9 + x for x in NUMBERS], y=LABELS)), target="y", validation=0)
    expected = (NUMBERS - np.mean(NUMBERS)) / np.std(NUMBERS)
    assert dataset.train.inputs.ravel() == pytest.approx(expected, abs=1e-5)


def test_a_word_among_numbers_is_a_gap_if_it_says_so_or_is_listed(read):
    features, said = read(["unknown"] * 20 + NUMBERS[20:])
    assert features[:, 1].sum() == 20 and "counting unknown" in said
    with pytest.raises(InputError, match=r"data\.missing"):
        read(cells := ["high"] * 20 + NUMBERS[20:])
    assert np.array_equal(read(cells, missing={"cells": ["high"]})[0], features)


@pytest.mark.parametrize(
    "cells",
    [
        range(ROWS),
        [9, 29, 49, 999] * 30,
        [f"{n / 1000:.{3 + (n == 3)}f}" for n in range(1, 13)] * 10,
    ],
)
def test_numbers_are_read_as_they_are(read, cells):
    assert read(cells)[0].ravel().tolist() == np.array(cells, np.float32).tolist()


def test_a_far_value_that_many_rows_have_stands_apart(read):
    features, _ = read([999] * 30 + NUMBERS[30:])
    assert features.shape[1] == 1 and features[0, 0] > 1.9 * max(NUMBERS)


def test_percentages_are_fractions(read):
    assert read([f"{n}%" for n in NUMBERS])[0][1, 0] == np.float32(0.095)


@pytest.mark.parametrize(
    ("cells", "unlisted", "listed"),
    [
        (["AA", "Aa", "aa"], 3, 3),
        (["007", "7", "x"], 3, 3),
        (["Oslo", "OSLO", "Rome"], 2, 3),
        (["Y", "y ", "N"], 2, 3),
        (["1.1", "1.10", "1.2"], 1, 3),
    ],
)
def test_spellings_merge_only_where_they_cannot_differ(read, cells, unlisted, listed):
    assert read(cells * 40)[0].shape[1] == unlisted
    assert read(cells * 40, categorical=["cells"])[0].shape[1] == listed


def test_a_spreadsheets_serials_are_dates_or_numbers_as_listed(read):
    serials = [43_831 + i * 7 % 100 for i in range(ROWS)]
    days = [str(np.datetime64("1899-12-30") + np.timedelta64(serial, "D")) for serial in serials]
    with pytest.raises(InputError, match=r"data\.dates or data\.numeric"):
        read(serials, "order_date")
    assert np.array_equal(read(serials, "order_date", dates=["order_date"])[0], read(days)[0])


def test_counts_are_not_taken_for_classes(load, refusal, write):
    path = write(table(x=NUMBERS, y=np.random.default_rng(0).poisson(2, ROWS)))
    assert "may be counts or classes" in refusal(path, target="y")
    assert load(path, target="y", task="regression").schema.classes is None


def test_categories(read):
    features, said = read(["lone", "odd", "", "", "Red ", *["red", "blue", "red"] * 38, "blue"])
    blank, blue, lone, odd, red = np.eye(5).tolist()
    assert features[:7].tolist() == [lone, odd, blank, blank, red, red, blue]
    assert said == "category: blue, lone, odd, red; 2 missing"


def test_no_category_is_lost(load, write):
    codes = [f"p{i % 1000}" for i in range(3000)]
    dataset = load(write(table(code=codes, y=LABELS * 25)), target="y", validation=0)
    assert dataset.train.inputs.shape == (3000, 1, 1, 1)
    assert np.bincount(dataset.train.inputs.ravel().astype(int)).tolist() == [0] + [3] * 1000


@pytest.mark.parametrize(
    "codes",
    [
        ["01", "1", "2"],
        ["02134", "10001", "94110"],
        [str(1234567890123456700 + last) for last in range(3)],
    ],
    ids=" ".join,
)
def test_codes_that_look_like_numbers_stay_apart(read, load, write, codes):
    assert read(codes * 40)[0][:3].tolist() == np.eye(3).tolist()
    assert read(codes * 40, numeric=["cells"])[0].shape[1] <= 1
    assert load(write(table(x=NUMBERS, y=codes * 40)), target="y").schema.classes == codes


@pytest.mark.parametrize(
    ("gap", "keys"),
    [
        ("n.d.", {}),
        ("#DIV/0!", {}),
        ("not done", {}),
        (-1, {"missing": [-1]}),
        (-9999, {"missing": {"cells": [-9999]}}),
    ],
)
def test_a_word_or_a_code_may_stand_for_a_gap(read, gap, keys):
    assert np.array_equal(read([gap, *NUMBERS[1:]], **keys)[0], read(["", *NUMBERS[1:]])[0])


def test_one_leading_zero_anywhere_makes_codes(load, write):
    codes = [10_001 + i % 50 for i in range(1201)]
    dataset = load(
        write(table(x=[*codes[:-2], "02134", codes[0]], y=[*LABELS * 10, "no"])),
        target="y",
        validation=0,
    )
    assert dict(dataset.columns)["x"] == "category, 51 values"


def test_bare_numbers_among_percentages_are_refused(read):
    with pytest.raises(InputError, match="has no percent sign"):
        read([f"{number}{'%' * (at % 2)}" for at, number in enumerate(NUMBERS)])


def test_a_date_may_stand_for_a_gap(read):
    days = [f"2024-03-{i % 28 + 1:02}" for i in range(1, ROWS)]
    assert np.array_equal(
        read(["9999-12-31", *days], missing=["9999-12-31"])[0], read(["", *days])[0]
    )


def test_a_far_code_in_the_target_is_a_gap_or_a_value_as_the_config_says(load, refusal, write):
    path = write(table(x=NUMBERS, y=[-9999, *NUMBERS[1:]]))
    assert '"-9999" in column "y" lies far' in refusal(path, target="y")
    assert len(load(path, target="y", numeric=["y"]).train.inputs) == ROWS
    dataset = load(path, target="y", missing={"y": [-9999]})
    assert dataset.schema.targets[0].std < 10 and "counting -9999" in dataset.notes[0]


def test_one_wild_value_does_not_wreck_the_scale(load, write):
    dataset = load(write(table(x=[4e7, *NUMBERS[1:]], y=LABELS)), target="y", validation=0)
    features = dataset.train.inputs.ravel()
    assert features[1:].std() == pytest.approx(1) and features[0] == features.max() < 3


@pytest.mark.parametrize(
    "style", ["{h}:{m:02}:00", "0 days {h:02}:{m:02}:00", "PT{h}H{m}M", "{h}h {m}m"]
)
def test_durations_are_seconds(read, style):
    features, _ = read([style.format(h=i // 4, m=i % 4 * 15) for i in range(ROWS)], normalize=None)
    assert np.diff(features[:, 0]) == pytest.approx(12**0.5 / ROWS, rel=1e-3)


def test_two_digit_years_stay_in_one_run(read):
    features, said = read([f"25/03/{(40 + i // 2) % 100:02}" for i in range(ROWS)])
    assert (np.diff(features[:, 0]) >= 0).all() and "1940-03-25 to 1999-03-25" in said


def test_numbers_can_be_categories(read):
    codes = [i % 3 * 10 for i in range(ROWS)]
    assert read(codes)[0].shape[1] == 1
    assert read(codes, categorical=["cells"])[0].shape[1] == 3
    assert read(codes, name="shop_id")[0].shape[1] == 3
    assert read(["0", "1", "2", "3+"] * 30)[0].shape[1] == 4


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("ticket", [f"{'PC ' * (i % 4 == 0)}{1000 + i * 37}" for i in range(ROWS)], "an id"),
        ("ticket", [f"{'A' * (i % 40 == 0)}{1000 + i * 37}" for i in range(ROWS)], "an id"),
        ("PassengerId", [i * 37 % 1009 for i in range(ROWS)], "an id"),
        ("remark", [f"called about order {i}" for i in range(ROWS)], "free text"),
        ("Unnamed: 0", [i * 37 % 1009 for i in range(ROWS)], "an id"),
        ("site", ["north"] * ROWS, "constant"),
        ("version", [2] * ROWS, "constant"),
        ("spare", [""] * ROWS, "empty"),
    ],
)
def test_columns_that_are_left_out(read, name, cells, reason):
    features, said = read(cells, name)
    assert features.shape[1] == 0 and said.startswith("left out") and reason in said


@pytest.mark.parametrize(
    "style",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y %H:%M",
    ],
)
def test_dates_become_numbers(read, style):
    start = datetime.datetime(2024, 2, 29, 13, 30, tzinfo=datetime.UTC)
    features, _ = read([f"{start + datetime.timedelta(hours=31 * i):{style}}" for i in range(ROWS)])
    assert features[0].tolist() == [np.float32(start.timestamp()), 2, 29, 3, 13.5]


def test_versions_are_not_dates(read):
    assert read([f"1.{i % 3 + 1}.1{i % 2}" for i in range(ROWS)])[1] == "category, 6 values"


def test_an_impossible_date(refusal, write):
    cells = ["2023-02-29", *(f"2023-03-{i % 28 + 1:02}" for i in range(1, ROWS))]
    assert ':2: "2023-02-29" in column "x" is not a date' in refusal(
        write(table(x=cells, y=LABELS)), target="y"
    )


@pytest.mark.parametrize(
    ("labels", "classes", "rows", "note"),
    [
        (["Yes", "Yes", "yes ", "yes.", "No", "No"], ["No", "Yes"], 120, '"yes." as "Yes"'),
        (["1", "1", "1.0", "10", "2", "2"], ["1", "2", "10"], 120, '"1.0" as "1"'),
        (["None", "NA", "null", "007", "on", "on"], ["007", "NA", "None", "null", "on"], 120, ""),
        (["a", "b", "", "?", "a", "b"], ["a", "b"], 80, 'left out 40 rows with no "y"'),
        (["0", "1", "NA", "1", "0", "1"], ["0", "1"], 100, "left out 20 rows"),
        ([*"abcdeABCDE", *"ab"], [*"ABCDEabcde"], 120, ""),
    ],
)
def test_classes(load, write, labels, classes, rows, note):
    dataset = load(write(table(x=NUMBERS, y=labels * (ROWS // len(labels)))), target="y")
    assert dataset.schema.classes == classes and len(dataset.train.inputs) == rows
    assert note in " ".join(dataset.notes) and bool(note) == bool(dataset.notes)


def test_na_is_no_class_where_numbers_use_it(load, write):
    dataset = load(write(table(x=["NA", *NUMBERS[1:]], y=["a", "b", "NA"] * 40)), target="y")
    assert dataset.schema.classes == ["a", "b"]


def test_the_task_is_inferred(load, write):
    def task(labels, **keys):
        return load(write(table(x=NUMBERS, y=labels)), target="y", **keys).schema.targets[0].task

    assert task([i % 20 for i in range(ROWS)]) == "classification"
    assert task([i % 21 for i in range(ROWS)]) == task([0.5, 1.5] * 60) == "regression"
    few = write(table(x=NUMBERS[:15], y=[120_000 + 500 * i for i in range(15)]), "few.csv")
    assert load(few, target="y").schema.targets[0].task == "regression"
    assert task([3, 4] * 60, task="regression") == "regression"


def test_bad_targets(refusal, write):
    path = write(table(x=NUMBERS, y=["high", *NUMBERS[1:]], z=[f"n{i}" for i in range(ROWS)]))
    assert ':2: "high" in column "y" is not a finite number' in refusal(path, target="y")
    assert "too many for classes" in refusal(path, target="z", ignore=["y"])
    assert "name the column to predict, one of x, y, z" in refusal(path)
    assert "data.ignore.0" in refusal(path, target="x", ignore=["w"])


def test_test_data_is_matched_by_name(load, refusal, write):
    train = write(table(x=NUMBERS, y=LABELS))
    test = load(train, target="y", test=write("Y,X\nyes.,NA\n", "test.csv"), normalize="none")
    median = test.schema.columns[0].scaling.median
    assert test.test.inputs.ravel().tolist() == [median] and test.test.targets.tolist() == [1]
    for text, expected in {
        "x\n1\n": "nirtrain predict",
        "x,y\n1,maybe\n": ':2: "maybe" in column "y" is not a class',
        "w,y\n1,no\n": 'no column "x"',
    }.items():
        assert expected in refusal(train, target="y", test=write(text, "test.csv"))


def test_a_common_word_does_not_turn_a_quantity_into_classes(load, refusal, write):
    ages = ["unknown" if i % 10 == 3 else 18 + i % 40 for i in range(ROWS)]
    path = write(table(x=NUMBERS, age=ages))
    assert 'table.csv:5: "unknown"' in refusal(path, target="age")
    assert "unknown" in load(path, target="age", task="classification").schema.classes


@pytest.mark.parametrize(
    ("files", "values"),
    [
        ([["7", "7.0", "8"]], ["7", "7.0", "8"]),
        ([["7", "8"], ["7.0", "8.0", "9.0"]], ["7", "8", "9.0"]),
        ([["7", "7.0", "8"], ["7.0", "8.0"]], ["7", "7.0", "8"]),
    ],
)
def test_a_listed_7_and_7_0_differ_only_if_one_file_has_both(load, tmp_path, files, values):
    paths = [tmp_path / f"part{at}.csv" for at in range(len(files))]
    for path, cells in zip(paths, files, strict=True):
        path.write_text(table(x=cells * (ROWS // len(cells)), y=LABELS), "utf-8")
    dataset = load(paths, target="y", categorical=["x"], validation=0)
    assert dataset.schema.columns[0].values == values
    assert (dataset.train.inputs.sum(axis=3) == 1).all()
