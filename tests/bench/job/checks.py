"""The benchmark's Python test run. It is short, so pytest's imports weigh heavily in it."""

import csv
import json
import subprocess

import pytest

ROWS = [{"task": f"task-{number}", "score": str(number * 37 % 101)} for number in range(50)]


@pytest.mark.parametrize("size", range(5, 50, 5))
def test_json_survives_a_file(tmp_path, size):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS[:size]))
    assert json.loads((tmp_path / "rows.json").read_text()) == ROWS[:size]


@pytest.mark.parametrize("size", range(5, 50, 5))
def test_csv_survives_a_pipe(size):
    text = "".join(f"{row['task']},{row['score']}\n" for row in ROWS[:size])
    assert list(csv.DictReader(text.splitlines(), ["task", "score"])) == ROWS[:size]


def test_sort_agrees():
    names = [row["task"] for row in ROWS]
    done = subprocess.run(["sort"], input="\n".join(names), capture_output=True, text=True)
    assert done.stdout.split() == sorted(names)
