#!/usr/bin/python3
"""Grades each SUBMISSIONS/NAME/solution.py in a sandbox of its own, and prints JSON lines.

A solution gets TASK/input on its standard input, and must print TASK/expected. Run this as root.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

POLICY = Path(__file__).resolve().with_name("grade.yaml")
OUTPUT_LIMIT = 1 << 20


def verdict(result: dict[str, Any], correct: bool) -> str:
    if result["denied"]:
        return "flagged"
    if not result["complete"]:  # a lost event may have been a denial
        return "error"
    if result["cause"] == "timeout":
        return "timeout"
    return "passed" if correct and result["workload_status"] == 0 else "failed"


def grade(folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    # The result and the expected output stay where no rule reaches.
    with tempfile.TemporaryDirectory() as private, (options.task / "input").open("rb") as given:
        report = Path(private, "result.json")
        command = ["bailiff", "run", "-p", str(POLICY), "--user", "nobody", "--result", str(report),
                   "--var", f"TIMEOUT={options.timeout}", "--label", f"task={options.task.name}",
                   "--label", f"submission={folder.name}",
                   "--", "/usr/bin/python3", "-I", "solution.py"]
        with subprocess.Popen(command, cwd=folder, stdin=given, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT if options.debug else subprocess.DEVNULL
                              ) as process:
            assert process.stdout
            output = process.stdout.read(OUTPUT_LIMIT)
        if options.debug:
            print(ascii(folder.name), ascii(output.decode(errors="replace")), file=sys.stderr)
        if not report.exists():  # bailiff itself failed, which is no fault of the submission
            return {"submission": folder.name, "verdict": "error"}
        result = json.loads(report.read_text())
    correct = output.split() == (options.task / "expected").read_bytes().split()
    return {"submission": folder.name, "verdict": verdict(result, correct),
            "sandbox_id": result["sandbox_id"], "cpu_ms": result["resources"]["cpu_ms"],
            "denied": [f"{denial['action']} {denial['target']}" for denial in result["denials"]]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("submissions", type=Path)
    parser.add_argument("--timeout", default="10s", help="for each submission (default: 10s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many at a time")
    parser.add_argument("--debug", action="store_true",
                        help="show what each run prints, with its errors mixed in")
    options = parser.parse_args()
    # A link would make $WORKDIR some other directory.
    folders = sorted(path for path in options.submissions.iterdir()
                     if path.is_dir() and not path.is_symlink())
    errors = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for row in pool.map(lambda folder: grade(folder, options), folders):
            print(json.dumps(row), flush=True)
            errors += row["verdict"] == "error"
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
