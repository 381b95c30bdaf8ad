"""Tests of the commands that need no root, kernel support or agent."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import bailiff_verify
from logbook import Log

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


@pytest.fixture
def log(tmp_path):
    """A log with only an agent's start."""
    log = Log(tmp_path / "a")
    log.agent()
    return log


@pytest.fixture
def agree(bailiff):
    """Returns whether both verifiers find the bundle intact."""

    def check(bundle, key, *witnesses):
        done = bailiff("verify", bundle, "--key", key, "--json",
                       *(f"--witness={each}" for each in witnesses))
        try:
            hosts = bailiff_verify.verify(
                bundle, bailiff_verify.read_keys(Path(key).read_text()),
                [bailiff_verify.read_witnesses(each)[0] for each in witnesses])
        except bailiff_verify.NotIntact as fault:
            assert done.returncode == 1, fault
            return False
        assert done.returncode == 0, done.stdout + done.stderr
        answer = json.loads(done.stdout)
        assert answer["sandboxes"] == sum(len(host.sandboxes) for host in hosts)
        assert [each["within_seconds"] for each in answer.get("witnesses", [])] == [
            seconds for host in hosts for seconds in host.witnessed_within.values()]
        return True

    return check
