"""However a table is saved, it gives the same features, or an error that names the cause."""

import csv
import gzip
import io
import re

import numpy as np
import pytest
from pyarrow import csv as arrow_csv
from pyarrow.parquet import write_table, write_to_dataset

from nirtrain.config.data import DataConfig
from nirtrain.data.dataset import load_dataset


def semicolons(text):
    return text.replace(",", ";")


def after_line(text, number, extra):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:number], extra, *lines[number:]])


def quoted(text):
    csv.writer(file := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        csv.reader(text.splitlines())
    )
    return file.getvalue()


def headless(text):
    return text.partition("\n")[2]


def accented(text):
    return text.replace("Dream", "Dréam")


def numbered(text, name):
    header, *rows = text.splitlines()
    return "\n".join([name + header, *(f"{i},{row}" for i, row in enumerate(rows, 1))])


def aligned(text, pad):
    rows = [line.split(",") for line in text.replace("Dream", "Dream Isle").splitlines()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(map(pad, row, widths)) for row in rows)


def as_arff(text):
    names = text.partition("\n")[0].split(",")
    kinds = {"species": "{Adelie,Gentoo}", "island": "string", "sex": "{male,female}"}
    attributes = "".join(f"@attribute '{name}' {kinds.get(name, 'real')}\n" for name in names)
    body = headless(text).replace("NA", "?").replace("Dream", "'Dream, D\\'Urville'")
    return f"% Birds\n@relation birds\n{attributes}\n@data\n% 2007\n{body}"


SAVINGS = {
    "R's write.table": lambda text: quoted(numbered(text, "")).replace(",", " "),
    "aligned right": lambda text: aligned(text, str.rjust),
    "aligned left": lambda text: aligned(text, str.ljust),
    "ARFF": as_arff,
    "notes above": lambda text: "Survey\nFrom,2007-01-01,to,2009-12-31,by,boat,at,sea\n\n" + text,
    "many comments above": lambda text: "# a note\n" * 400 + text,
    "many notes above": lambda text: "key: value\n" * 200 + text,
    "savetxt": lambda text: "# " + text.replace(",", " "),
    "padded title, no header": lambda text: (
        "Report,,,,,,,\n"
        + headless(text).replace("Adelie", "1").replace("Chinstrap", "2").replace("Gentoo", "3")
    ),
    "comment above": lambda text: "# one, two, three, four, five, six, seven, eight\n" + text,
    "units under the header": lambda text: after_line(text, 1, ",,mm,mm,mm,g,,\n"),
    "types under the header": lambda text: after_line(text, 1, "text,text" + ",real" * 6 + "\n"),
    "groups above the header": lambda text: "Bird,Bird,Bill,Bill,Body,Body,Bird,Visit\n" + text,
    "repeated header": lambda text: after_line(text, 200, text.partition("\n")[0] + "\n"),
    "spaces before quotes": lambda text: quoted(text).replace(",", ", "),
    "padded footnote": lambda text: text + "Source: a survey,,,,,,,\n",
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": quoted,
    "no header": headless,
    "decimal commas": lambda text: semicolons(text).replace(".", ","),
    "decimal commas, no header": lambda text: headless(semicolons(text).replace(".", ",")),
    "thousands": lambda text: re.sub(r",(\d)(\d{3}),", r',"\1,\2",', text),
    "units": lambda text: re.sub(r",(\d{4}),", r",\1 g,", text),
    "title": lambda text: "Penguins of Palmer, 2009\n\n" + text,
    "padded title": lambda text: "Report,,,,,,,\n,,,,,,,\n" + text,
    "title, no header": lambda text: "|1x3 Cross validator\n" + headless(text),
    "sep line": lambda text: "sep=;\n" + semicolons(text),
    "blank rows": lambda text: after_line(text, 5, "\n   \n,,,,,,,\n") + "\n\n",
    "comment and footnote": lambda text: (
        after_line(text, 9, "# checked\n") + "\nSource: a survey\n"
    ),
    "totals": lambda text: text + "Total,,15021,5865,68713,1437000,,\n",
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "saved index": lambda text: numbered(text, ","),
    "R row names": lambda text: numbered(text, ""),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 100).replace("2009\n", "2009\r"),
    "blank gaps": lambda text: text.replace("NA", ""),
    "question marks": lambda text: text.replace("NA", "?"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: accented(text).encode("utf-16"),
    "Windows-1252": lambda text: accented(text).encode("cp1252"),
    "lists in cells": lambda text: text.replace("Dream", "Dream|a|b|c|d|e|f|g;h;i;j;k;l;m;n;o;p"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture(scope="module")
def clean(repository):
    return load_dataset(DataConfig(train=repository / "data/fixtures/penguins.csv", target=1))


@pytest.mark.parametrize("saving", SAVINGS)
def test_same_features(load, write, penguins, clean, saving):
    target = 1 if "no header" in saving else "species"
    dataset = load(write(SAVINGS[saving](penguins)), target=target)
    assert dataset.fingerprints == clean.fingerprints
    if saving in ("UTF-16", "Windows-1252"):
        assert "Dréam" in dataset.schema.columns[0].values


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [
        ("cp1252", ["±", "É"]),
        ("cp1251", ["рост", "спад"]),
        ("cp1250", ["Kraków", "Łódź"]),
        ("shift_jis", ["不良", "良品"]),
    ],
)
def test_an_encoding_in_doubt_is_refused(load, refusal, write, encoding, classes):
    text = "price,y\n" + "12,{}\n7,{}\n".format(*classes) * 100
    assert load(write(text), target="y").schema.classes == classes
    path = write(text.encode(encoding))
    assert "data.encoding" in refusal(path, target="y")
    assert load(path, target="y", encoding=encoding).schema.classes == classes


def test_a_damaged_byte_is_located(refusal, write, penguins):
    content = accented(after_line(penguins, 300, "~")).encode().replace(b"~", b"\x81")
    assert "table.csv:301: not text" in refusal(write(content), target=1)


def test_blocks_of_any_size_give_the_same_table(load, refusal, write, penguins, clean, monkeypatch):
    monkeypatch.setattr("nirtrain.data.read.text.BLOCK", 700)
    text = (
        after_line(penguins, 99, "# checked\n").replace("Dream", '"Dream\nIsle"')
        + ",,,,,,,\n" * 200
    )
    assert load(write(text), target=1).fingerprints == clean.fingerprints
    spoilt = after_line(penguins, 300, "Adelie,Dream,tall,18.7,181,3750,male,2007\n")
    assert 'table.csv:301: "tall"' in refusal(write(spoilt), target=1)


def test_a_folder_of_parquet_parts(load, refusal, write, penguins, clean):
    gaps = arrow_csv.ConvertOptions(strings_can_be_null=True)
    whole = arrow_csv.read_csv(write(penguins), convert_options=gaps)
    folder = write("", "parts/_SUCCESS").parent
    for number in range(12):
        write_table(whole[number * 30 : number * 30 + 30], folder / f"part.{number}.parquet")
    assert load(folder, target=1).fingerprints == clean.fingerprints
    write_to_dataset(whole, folder.with_name("by-year"), partition_cols=["year"])
    assert ("year", "number, 2007 to 2009") in load(folder.with_name("by-year"), target=1).columns
    write_table(
        whole.append_column("tags", [[[1, 2]] * len(whole)]), path := folder / "part.99.parquet"
    )
    assert "its columns differ" in refusal(folder, target=1)
    assert 'column "tags" is not one value' in refusal(path, target=1)
    assert load(path, target=1, ignore=["tags"]).fingerprints == clean.fingerprints


def test_a_path_is_a_name_not_a_pattern(load, write, penguins, clean):
    write("x,y\n1,2\n", "year=1/a1.parquet")
    text = write(penguins, "year=1/a[1].csv")
    parquet = text.with_suffix(".parquet")
    gaps = arrow_csv.ConvertOptions(strings_can_be_null=True)
    write_table(arrow_csv.read_csv(write(penguins), convert_options=gaps), parquet)
    for path in text, parquet:
        assert load(path, target="species").fingerprints == clean.fingerprints


def test_a_workbook_with_a_cover_sheet(load, refusal, tmp_path, penguins, clean):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["About this file"])
    book.create_sheet("Old").sheet_state = "hidden"
    book["Old"]["Z999"], book["Old"]["A1"] = 1, 1
    sheet = book.create_sheet("Birds")
    sheet.append([])
    for row in csv.reader(penguins.splitlines()):
        sheet.append([float(cell) if cell[0].isdigit() else cell for cell in row])
    sheet.merge_cells("A3:A100")
    book.save(path := tmp_path / "book.xlsx")
    dataset = load(path, target="species")
    assert dataset.fingerprints == clean.fingerprints and '"Birds"' in dataset.notes[0]
    sheet["C9"] = "long"
    book.save(path)
    assert 'book.xlsx:9: "long" in column "bill_length_mm"' in refusal(path, target="species")
    sheet["XFD1000000"] = 1
    book.save(path)
    assert "past the limit" in refusal(path, target="species")


def test_a_list_of_files_is_matched_by_name(load, refusal, write, penguins, clean):
    header, *rows = penguins.splitlines()
    first = write("\n".join([header, *rows[:200]]), "a.csv")
    turned = "\n".join(",".join(line.split(",")[::-1]) for line in [header.upper(), *rows[200:]])
    assert load([first, write(turned, "b.csv")], target=1).fingerprints == clean.fingerprints
    spoilt = write(turned.replace("\n2008,", "\nlate,", 1), "b.csv")
    assert 'b.csv:2: "late"' in refusal([first, spoilt], target=1)


@pytest.mark.parametrize(
    ("first", "rows"),
    [
        ("2019,2020,2021", 30),
        ("1,2,3", 31),
        ("unknown,unknown,3", 31),
        ("NA,NA,4", 31),
    ],
)
def test_a_first_row_is_a_header_only_if_it_is_unlike_the_rest(load, write, first, rows):
    width = first.count(",") + 1
    body = "".join(
        ",".join(str(i * step % 13) for step in (3, 5, 7, 2)[:width]) + "\n" for i in range(30)
    )
    assert len(load(write(f"{first}\n{body}"), target=width).train.inputs) == rows


def test_a_value_may_be_spelt_like_its_column(load, write):
    text = '"x" "y"\n' + "".join(f'"{i + 1}" {i * 7 % 11} "{"ny"[i % 2]}"\n' for i in range(20))
    assert len(load(write(text), target="y").train.inputs) == 20


def test_no_row_is_lost_to_a_hash_or_a_question_mark(load, write):
    rows = [
        "?,#red,a",
        *(f"{i * 7 % 11},{'#red' if i % 2 else 'blue'},{'ab'[i % 2]}" for i in range(20)),
    ]
    text = "\n".join(",".join(row.split(",")[i] for i in (1, 0, 2)) for row in rows)
    assert len(load(write(text), target=3).train.inputs) == 21


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("Adelie,Dream,39.1\n", ":323: this row has 3 cells, but the table has 8 columns"),
        ("\nAdelie,Dream,39,1,18.7,181,3750,male,2007\n", ":324: this row has 9 cells"),
        ('Adelie,"Dream,39.1,18.7,181,3750,male,2007\n', ":323: a quote is not closed"),
        (
            "\nAdelie,Dream,tall,18.7,181,3750,male,2007\n",
            ':324: "tall" in column "bill_length_mm"',
        ),
        (
            "Adelie,Dream,inf,18.7,181,3750,male,2007\n",
            ':323: "inf" in column "bill_length_mm" is inf',
        ),
        (
            'Adelie,"Dream,1,1,1,1,male,2007\nAdelie,"Dream,1,1,1,1,male,2007\n',
            ":323: a quote is not closed",
        ),
        ('Adelie,Dream,1,1,1,1,male,"2007\n', ":323: a quote is not closed"),
    ],
)
def test_a_bad_row_is_named_by_its_line(refusal, write, penguins, extra, expected):
    text = "A title\n" + after_line(penguins, 321, extra)
    assert expected in refusal(write(text), target="species")


def test_a_short_header_is_not_shifted_onto_other_columns(refusal, write):
    assert ":2: this row has 4 cells" in refusal(write("t,x,y\n" + "a, b,1,2\n" * 5), target="y")


def test_a_file_cut_short(refusal, write, penguins):
    assert ":346: this row has 1 cell," in refusal(write(penguins + "Chinst"), target="species")


@pytest.mark.parametrize(
    ("text", "key", "value", "first"),
    [
        ("x;y\n1,500;a\n2,250;b\n", "decimal", ",", 1.5),
        ("x;y\n1.500;a\n2.250;b\n", "decimal", ",", 1500),
        ("x,y\n01/02/1970,a\n03/04/1970,b\n", "date_order", "day_first", 31 * 86400),
        ("x,y\n01/02/1970,a\n03/04/1970,b\n", "date_order", "month_first", 86400),
        ("0,1,2\n" + "1,2,0\n0,1,2\n2,0,1\n" * 3, "header", False, 0),
        ("2020,y\n5,1\n8,2\n", "header", True, 5),
        ("x:y\n5:a\n8:b\n", "delimiter", ":", 5),
        ("x,y\n5,Пале Ветаби\n8,b\n".encode("cp1251") + b"9,\x81\n", "encoding", "cp1251", 5),
    ],
)
def test_two_readings_name_the_key_that_settles_them(load, refusal, write, text, key, value, first):
    assert f"data.{key}" in refusal(write(text), target=2)
    dataset = load(write(text), target=2, normalize="none", **{key: value})
    assert dataset.train.inputs[0, 0, 0, 0] == first


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "the file is empty"),
        (b"x,y\n", "no rows"),
        (b'[{"x": 1}]', "holds JSON"),
        (np.random.default_rng(0).bytes(3000), "not a kind of file"),
        (b"PAR1 and no more", "cannot be read as a table"),
        (b"PK\x03\x04 and no more", "damaged or cut short"),
        (b"x" * 2_100_000, "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_tables(refusal, write, content, expected):
    assert expected in refusal(write(content), target="y")


def test_a_gzip_bomb(refusal, write):
    bomb = gzip.compress(b"1,2\n" * 2**20) * 1000
    assert "past the limit" in refusal(write(bomb, "bomb.csv.gz"), target=2)
