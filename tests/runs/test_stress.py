"""A short run of benchmarks/stress.py: real processes, real signals, the compiled back end."""

import json

from benchmarks.stress import stress


def test_killed_runs_end_as_the_unbroken_one(tmp_path):
    tally = stress(tmp_path, kills=4, seed=1, backend="compiled", filters=8, per_run=6)
    assert tally.kills.total() == 4

    # The comparison only means something if the schedules and the patience came into play.
    text = (tmp_path / "unbroken/metrics.jsonl").read_text()
    history = [json.loads(line) for line in text.splitlines()]
    assert history[-1]["batch_size"] > history[0]["batch_size"]
    assert (
        json.loads((tmp_path / "unbroken/run.json").read_text())["kept_epoch"] == len(history) - 4
    )
