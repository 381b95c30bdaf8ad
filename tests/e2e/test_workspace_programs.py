"""Real programs in a layer."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import HERE, PYTHON, bailiff, snapshot, write_policy
from layers import contents, project, succeeds
from trees import disk_tree

pytestmark = pytest.mark.slow

# Where rustup puts it, if the system has no cargo.
PATH = f"{os.environ['PATH']}:{Path.home()}/.cargo/bin"


@pytest.fixture(scope="module", autouse=True)
def state_dir(state_dir):
    os.environ["BAILIFF_STATE_DIR"] = str(disk_tree())


@pytest.mark.parametrize("job", ["node", "rust"])
def test_a_build_works_in_a_layer_and_can_be_applied(job):
    top = project(disk_tree(), "root", {})
    shutil.copy(HERE.parent / f"jobs/{job}.sh", top / "job.sh")
    before = snapshot(top)
    said = succeeds("run", "-p", job, "--fail-on-deny", "--name", job, "--workspace", "keep", "--",
                    "sh", "job.sh", cwd=top, env={**os.environ, "PATH": PATH}, timeout=1500)
    assert said.split()[-1] == "finished" and snapshot(top) == before
    succeeds("apply", job)
    assert any("node_modules/" in path or "target/debug/" in path for path in contents(top))


def outcomes(said):
    return dict(re.findall(r"^\w+ \((test\.\S+)\)(?:\n.*)? \.\.\. (ok|FAIL|ERROR|skipped)", said,
                           re.M))


def test_pythons_own_tests_of_files_give_what_they_give_without_a_layer():
    # Its tests make their files in the current directory.
    command = [PYTHON[0], "-Bm", "unittest", "-v", "test.test_os", "test.test_posix"]
    policy, found = write_policy({"extends": "eval"}), {}
    for kind in "bare", "discard":
        top = project(disk_tree(), "nobody", {})
        if kind == "bare":
            done = subprocess.run(command, cwd=top, user=65534, group=65534, extra_groups=[],
                                  capture_output=True, text=True, env={"LANG": "C.UTF-8"})
        else:
            done = bailiff("run", "-p", policy, "--user", "nobody", "--workspace", kind, "--",
                           *command, cwd=top, timeout=1500)
        found[kind] = outcomes(done.stderr)
    assert list(found["bare"].values()).count("ok") > 300
    assert found["discard"] == found["bare"]
