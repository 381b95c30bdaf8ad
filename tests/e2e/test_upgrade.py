"""Enforcement while the agent is killed, restarted and replaced by another build."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from attached import Attachable, remove_cgroup, succeeds
from harness import BINARY, SCRATCH, TREES, Worker, bailiff, events, write_policy

PINS = Path("/sys/fs/bpf/bailiff")
POLICY = {"files": {"read": [f"{TREES}/*/ro"]}}
LOOP = """
    result = [0, 0]
    while not os.path.exists(f"{tree}/stop"):
        open(f"{tree}/ro/file").close()
        try:
            open(f"{tree}/no/file")
            result[0] += 1
        except PermissionError:
            result[1] += 1
        time.sleep(0.03)
"""


@pytest.fixture
def user():
    return "root"


def other_build():
    """The same program under another build id."""
    content = Path(BINARY).read_bytes()
    at = re.search(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0", content).end()
    path = SCRATCH / "other/bailiff"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content[:at] + bytes(20) + content[at + 20:])
    shutil.copymode(BINARY, path)
    return path


def serve(program):
    agent = subprocess.Popen([program, "agent"], stderr=subprocess.PIPE, text=True)
    agent.said = agent.stderr.readline()
    return agent


def links():
    return {path.name: path.stat().st_ino for path in (PINS / "links").iterdir()}


def test_a_forbidden_open_never_succeeds(tree):
    job, box, other = Attachable(), Worker(POLICY), other_build()
    job.attach(POLICY)
    for worker in (job, box):
        worker.begin(LOOP, tree=tree, seconds=1200)
    first = links()

    os.kill([record for record in events() if record["type"] == "agent"][-1]["pid"], signal.SIGKILL)
    agent = serve(BINARY)
    assert "ready" in agent.said and links() == first
    assert bailiff("reload", job.name, "-p", write_policy({"files": {"read": "/["}})).returncode
    agent.terminate()
    assert agent.wait(120) == 0

    layout = next(PINS.glob("layout-*"))
    layout.rename(PINS / "layout-0")
    agent = serve(other)
    assert "cannot take over" in agent.said and agent.wait(120) != 0 and links() == first
    (PINS / "layout-0").rename(layout)

    agent = serve(other)
    assert "ready" in agent.said
    assert links().keys() == first.keys() and not set(links().values()) & set(first.values())
    assert not list((PINS / "spare").iterdir())

    (tree / "stop").touch()
    outcomes = [worker.end() for worker in (job, box)]
    assert [(each.errno, each.result[0]) for each in outcomes] == [(0, 0)] * 2
    assert (box.close(), job.close()) == (0, 0)
    subprocess.run([other, "detach", job.name], check=True)
    for worker, outcome in zip((job, box), outcomes):
        records = events(worker.name)
        stored = sum(record["count"] for record in records if record["type"] == "loss" or
                     record.get("target") == f"{tree}/no/file")
        assert stored == outcome.result[1]
    agent.terminate()
    agent.wait(120)
    remove_cgroup(job.cgroup)
    succeeds("ps")
