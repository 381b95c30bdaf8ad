"""Enforcement while the agent is killed, restarted and replaced by another build."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from attached import Attachable, prowling, remove_cgroup, succeeds
from harness import BINARY, SCRATCH, TREES, Worker, bailiff, events, write_policy

PINS = Path("/sys/fs/bpf/bailiff")
POLICY = {"files": {"read": [f"{TREES}/*/ro"]}}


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


def replace_the_agent(job, other):
    """Gives the last agent, which is of the other build."""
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
    return agent


def test_a_forbidden_open_never_succeeds(tree, bare):
    job, box, other = Attachable(), Worker(POLICY), other_build()
    job.attach(POLICY)
    with prowling(tree, bare, job, box) as outcomes:
        agent = replace_the_agent(job, other)
    assert (box.close(), job.close()) == (0, 0)
    subprocess.run([other, "detach", job.name], check=True)
    for worker, outcome in zip((job, box), outcomes):
        records = events(worker.name)
        stored = sum(record["count"] for record in records if record["type"] == "loss" or
                     record.get("target") == f"{tree}/no/file")
        assert stored == outcome.result["denied"]
    agent.terminate()
    agent.wait(120)
    remove_cgroup(job.cgroup)
    succeeds("ps")
