"""Tests of the commands that need no root, kernel support or agent."""

import os
import subprocess
from pathlib import Path

import pytest

BINARY = os.path.abspath(os.environ.get("BAILIFF", Path(__file__).parents[2] / "build/bailiff"))


@pytest.fixture(autouse=True)
def index_dir(tmp_path_factory, monkeypatch):
    """Keeps the tests' indexes of runs out of the user's own cache."""
    place = tmp_path_factory.getbasetemp() / "indexes"
    monkeypatch.setenv("BAILIFF_INDEX_DIR", str(place))
    return place


@pytest.fixture
def bailiff(tmp_path):
    """Runs the binary, by default in the test's own directory."""

    def run(*args, **options):
        options = {"cwd": tmp_path, "timeout": 30, "text": True, **options}
        return subprocess.run([BINARY, *args], capture_output=True, **options)

    return run
