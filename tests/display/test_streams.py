"""A terminal gets whole words and whole commands, and a pipe gets whole lines."""

import sys

import pytest

from nirtrain.display.streams import print_message

SENTENCE = "Validation accuracy 93.33% +/- 1.45%, against a well-known baseline of 43.48% in all"
COMMAND = "nirtrain resume runs/a-rather-long-name --epochs 20"


@pytest.mark.parametrize("columns", [20, 33, 80])
def test_a_terminal_breaks_lines_between_words(capsys, monkeypatch, columns):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    print_message(f"{SENTENCE}: {COMMAND}")
    *lines, last = capsys.readouterr().err.splitlines()
    assert last == COMMAND
    assert " ".join(lines) == f"{SENTENCE}:"
    assert max(map(len, lines)) <= columns


def test_a_pipe_gets_one_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    print_message(SENTENCE)
    assert capsys.readouterr().err == f"{SENTENCE}\n"
