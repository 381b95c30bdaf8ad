"""`tally`, on the shapes of XML that pytest and cmocka write."""

from pathlib import Path

import pytest

from .support import launcher

HEADER = '<?xml version="1.0" encoding="UTF-8" ?>\n'
PASS = '<testcase name="a"/>'
FAIL = '<testcase name="b"><failure><![CDATA[\x01 != \xff]]></failure></testcase>'
ERROR = '<testcase name="c"><error message="in setup"/></testcase>'
SKIP = '<testcase name="d"><skipped/></testcase>'


def group(cases: str, errors: int = 0) -> str:
    return f'<testsuites><testsuite name="g" errors="{errors}">{cases}</testsuite></testsuites>\n'


@pytest.mark.parametrize(
    "files, passed, failed, status",
    [
        pytest.param([group(PASS * 2), group(PASS)], 3, 0, 0, id="sums files"),
        pytest.param([group(PASS) + group(PASS)], 2, 0, 0, id="a root for each group"),
        pytest.param([group(PASS + FAIL + ERROR, errors=1)], 1, 2, 1, id="failures and errors"),
        pytest.param([group(PASS), group("", errors=1)], 1, 1, 1, id="failed group setup"),
        pytest.param([group(PASS), group(PASS)[:30], ""], 1, 2, 1, id="cut short"),
        pytest.param([group(SKIP)], 0, 0, 1, id="only skips"),
        pytest.param([], 0, 0, 1, id="no files"),
    ],
)
def test_tally(tmp_path: Path, files: list[str], passed: int, failed: int, status: int) -> None:
    for index, text in enumerate(files):
        (tmp_path / f"{index}.xml").write_text(HEADER + text, encoding="latin-1")
    done = launcher("tally", tmp_path)
    assert done.stdout.decode().splitlines()[-1] == f"{passed} passed, {failed} failed"
    assert done.returncode == status


def test_skips_are_named_and_counted(tmp_path: Path) -> None:
    (tmp_path / "0.xml").write_text(HEADER + group(PASS + SKIP), encoding="latin-1")
    named, counted, _ = launcher("tally", tmp_path).stdout.decode().splitlines()
    assert named == "SKIPPED 0.xml: g.d" and counted.startswith("1 skipped")


def test_each_failure_comes_with_its_cause(tmp_path: Path) -> None:
    long = '<testcase name="e"><failure message="first&#10;' + "x" * 400 + '"/></testcase>'
    (tmp_path / "0.xml").write_text(HEADER + group(FAIL + ERROR + long), encoding="latin-1")
    assert launcher("tally", tmp_path).stdout.decode().splitlines()[:-1] == [
        "FAILED 0.xml: g.b: ? != \ufffd", "FAILED 0.xml: g.c: in setup",
        "FAILED 0.xml: g.e: first " + "x" * 294]
