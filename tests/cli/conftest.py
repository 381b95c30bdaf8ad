"""Tests of the commands that need no root, kernel support or agent."""

import os
import subprocess
from pathlib import Path

import pytest

BINARY = os.path.abspath(os.environ.get("BAILIFF", Path(__file__).parents[2] / "build/bailiff"))


@pytest.fixture
def bailiff(tmp_path):
    """Runs the binary, by default in the test's own directory."""

    def run(*args, **options):
        options = {"cwd": tmp_path, "timeout": 30, "text": True, **options}
        return subprocess.run([BINARY, *args], capture_output=True, **options)

    return run
