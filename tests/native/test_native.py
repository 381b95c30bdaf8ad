"""Runs the cmocka programs case by case, and each fuzzer over its corpus, under the sanitizers."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")


def sources(folder, pattern):
    return sorted((ROOT / "tests" / folder).glob(pattern))


def cases(source):
    text = re.sub(r"#define.*", "", source.read_text())
    return dict.fromkeys(re.findall(r"\b(?:cmocka_unit_test\w*|\w*TEST)\(\s*(\w+)", text))


@pytest.fixture(scope="module")
def unit_runs():
    return {}


@pytest.mark.parametrize("program, case", [(source.stem, case) for source in
                                           sources("unit", "test_*.c") for case in cases(source)])
def test_unit(unit_runs, program, case):
    if program not in unit_runs:
        unit_runs[program] = subprocess.run([BUILD / "unit" / program], cwd=ROOT, timeout=600,
                                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                            text=True, errors="replace")
    done = unit_runs[program]
    if f"[  SKIPPED ] {case}\n" in done.stdout and os.geteuid() != 0:
        pytest.skip("it needs root")
    assert f"[       OK ] {case}\n" in done.stdout, done.stdout
    # A leak is reported only as the program exits.
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("fuzzer", [source.stem for source in sources("fuzz", "*.c")])
def test_fuzzer(fuzzer, tmp_path):
    corpus = ROOT / "tests/fuzz/corpus" / fuzzer
    assert list(corpus.iterdir())
    done = subprocess.run([BUILD / "fuzz" / fuzzer, "-seed=1", "-runs=2000", "-max_total_time=10",
                           tmp_path, corpus], cwd=tmp_path, capture_output=True, text=True,
                          errors="replace", timeout=600)
    assert done.returncode == 0, done.stderr
