"""The tutorial's commands, and the grading example, as the docs give them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, PYTHON, SCRATCH, bailiff

DOCS = Path(__file__).parents[2] / "docs"
SEPARATOR = "=== next ==="

pytestmark = pytest.mark.any_kernel


def environment(**more):
    return {**os.environ, "PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}", **more}


def test_tutorial():
    blocks = re.findall(r"```console\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.S)
    steps = [step.split("\n", 1) for step in re.split(r"^\$ ", "".join(blocks), flags=re.M)[1:]]
    assert len(steps) > 10
    Path("/home/you").mkdir()
    script = 'sudo() { "$@"; }\n' + "".join(f"{line}\necho {SEPARATOR}\n" for line, _ in steps)
    done = subprocess.run(["bash", "-c", script], env=environment(HOME="/home/you"), text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)
    outputs = done.stdout.split(SEPARATOR + "\n")
    assert len(outputs) == len(steps) + 1
    for (line, shown), output in zip(steps, outputs):
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, output, re.S), f"$ {line}\n{output}"


def grade(top, solutions, *flags):
    for name, text in solutions.items():
        (top / name).mkdir(parents=True)
        (top / name / "solution.py").write_text(text)
    done = subprocess.run([*PYTHON, DOCS / "examples/grade.py", SCRATCH / "sum", top, *flags],
                          env=environment(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = map(json.loads, done.stdout.splitlines())
    return {row["submission"]: (row["verdict"], row["denied"]) for row in rows}


def test_grading():
    task = SCRATCH / "sum"
    task.mkdir()
    (task / "input").write_text("1 2 3\n")
    (task / "expected").write_text("6\n")
    assert grade(SCRATCH / "submissions", {
        "honest": "print(sum(map(int, input().split())))",
        "peeks": f"print(open('{task}/expected').read())",
        "wrong": "print(7)",
    }, "--timeout", "2m") == {
        "honest": ("passed", []),
        "peeks": ("flagged", [f"read {task}/expected"]),
        "wrong": ("failed", []),
    }
    assert grade(SCRATCH / "late", {"loops": "while True: pass"}, "--timeout", "1s") == {
        "loops": ("timeout", [])}

    done = bailiff("replay", "-p", DOCS / "examples/grade.yaml", "--label", "task=sum", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["runs"], report["newly_allowed"]) == (0, 4, [])
