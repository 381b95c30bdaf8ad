"""The export worker is of its agent's build, whatever has happened to its program's file."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, SCRATCH, events, wait_for

pytestmark = pytest.mark.any_kernel

EXPORT = Path(BINARY).with_name("bailiff-export")


def install_another_build(path):
    """By a rename, as a package manager does."""
    content = EXPORT.read_bytes()
    at = re.search(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0", content).end()
    draft = path.with_name("draft")
    draft.write_bytes(content[:at] + bytes(20) + content[at + 20:])
    draft.chmod(0o755)
    draft.rename(path)


@contextlib.contextmanager
def agent_in(folder):
    with subprocess.Popen([folder / "bailiff", "agent", "--config", folder / "agent.yaml"],
                          stderr=subprocess.PIPE, text=True) as agent:
        try:
            assert any("is ready" in line for line in agent.stderr)
            yield agent
        finally:
            agent.terminate()


def test_an_upgrade_of_the_files_does_not_reach_a_running_agents_worker(state_dir):
    folder = SCRATCH / "installed"
    folder.mkdir()
    shutil.copy(BINARY, folder)
    program, out = Path(shutil.copy(EXPORT, folder)), folder / "out.jsonl"
    (folder / "agent.yaml").write_text(f"exporters: {{out: {{type: file, path: {out}}}}}\n")
    with agent_in(folder) as agent:
        wait_for(lambda: out.exists() and out.read_text())
        install_another_build(program)
        worker = subprocess.check_output(["pgrep", "-P", str(agent.pid), "-f", "worker export"])
        os.kill(int(worker), signal.SIGKILL)
        # Only a new worker can deliver the notice of the old one's death.
        wait_for(lambda: "status 137" in out.read_text())
    with agent_in(folder):
        wait_for(lambda: any(record["action"] == "export-failed" and
                             "another build" in record["detail"]
                             for record in events(None, "--type", "agent")))
