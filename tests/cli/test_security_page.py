"""docs/security.md backs each claim with a test that exists."""

import ast
import functools
import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
PAGE = (TOP / "docs/security.md").read_text()
TEST = re.compile(r"`(test_\w+\.py)::(test_\w+)`")
HEADING = "| Operation | Status | How | Tests |"


def rows():
    for table in PAGE.split("\n\n"):
        if table.startswith(HEADING):
            for line in table.splitlines()[2:]:
                yield [cell.strip() for cell in line.strip("|").split(" | ")]


@functools.cache
def functions_of(file):
    path = TOP / "tests/e2e" / file
    tree = ast.parse(path.read_text() if path.exists() else "")
    return {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}


def test_the_tables_are_found():
    assert PAGE.count("| Status |") == PAGE.count(HEADING) > 0
    assert {row[1] for row in rows()} == {"governed", "refused", "not covered"}


@pytest.mark.parametrize("row", rows(), ids=lambda row: row[0][:40])
def test_a_row_gives_a_reason_and_names_a_test_for_its_claim(row):
    _, status, how, tests = row
    assert how
    assert status == "not covered" or TEST.search(tests)


def test_every_test_that_is_named_exists():
    named = TEST.findall(PAGE)
    assert len(named) == PAGE.count("::")
    assert [(file, name) for file, name in named if name not in functions_of(file)] == []
