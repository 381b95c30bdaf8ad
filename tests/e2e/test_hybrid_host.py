"""A host of the older kind, made in a mount namespace: hybrid cgroups, and no bpffs mounted."""

import os
import signal
import subprocess
from errno import EACCES, EPERM
from pathlib import Path

import pytest

from attached import CGROUPS, entering, remove_cgroup, succeeds
from containers import bundle
from harness import (SCRATCH, TREES, Worker, assert_denied, assert_works, bailiff, denials, events,
                     serial, wait_for, write_policy)
from network import Server

UNIFIED = CGROUPS / "unified"
SETUP = f"""
    umount -l /sys/fs/bpf {CGROUPS}
    mount -t tmpfs none {CGROUPS}
    mount -m -t cgroup2 none {UNIFIED}
    mount -m -t cgroup -o none,name=systemd none {CGROUPS}/systemd
    mount -m -t cgroup -o devices none {CGROUPS}/devices
    cd {SCRATCH}; echo; read finished
    rmdir {CGROUPS}/devices/containers {CGROUPS}/systemd/containers || true
"""
POLICY = {"files": {"read": [f"{TREES}/*/ro"]}}
READ = "open(path).read()"
pytestmark = pytest.mark.any_kernel


@pytest.fixture
def user():
    return "root"


@pytest.fixture(scope="module")
def host(state_dir):
    """A prefix for a command that is to run there."""
    succeeds("unload")
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", SETUP], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        prefix = ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]
        assert not any(Path(f"/proc/{holder.pid}/root/sys/fs/bpf").iterdir())
        yield prefix
        succeeds("unload", "--force", prefix=prefix)
        holder.communicate(b"\n")


def test_run(host, bare, tree):
    box, server = Worker(POLICY, prefix=host), Server("127.0.0.1", far=False)
    assert_works(box, READ, path=tree / "ro/file")
    assert_denied(box, bare, READ, EACCES, {"rule": "default"}, tree, path=tree / "no/file")
    assert_denied(box, bare, "socket.create_connection(tuple(to))", EPERM,
                  {"target": server.target}, server.received, to=server.address)
    assert events(box.name)[0]["cgroup"].startswith(f"{UNIFIED}/bailiff/")
    assert box.close() == 0


def test_an_attached_workload_outlasts_the_agent(host, bare, tree):
    name = f"job-{next(serial)}"
    (CGROUPS / name).mkdir()
    job = Worker(None, prefix=[*host, *entering(UNIFIED / name)])
    succeeds("attach", "-p", write_policy(POLICY), "--name", job.name, "--pid", job.process.pid,
             prefix=host)
    agent = events(None, "--type", "agent")[-1]["pid"]
    os.kill(agent, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{agent}/exe").exists())
    assert job.do(READ, path=tree / "no/file").errno == EACCES
    assert job.name in succeeds("ps", prefix=host).stdout
    assert_denied(job, bare, READ, EACCES, {"rule": "default"}, tree, path=tree / "no/file")
    job.close()
    remove_cgroup(CGROUPS / name)


def test_a_container(host):
    folder = bundle("cat", "/srv/data/secret", "/srv/open")
    policy = write_policy({"extends": "container", "files": {"deny": "/data/secret"}})
    done = bailiff("oci-runtime", "-p", policy, "--runtime=runc", "run", "-b", folder, folder.name,
                   prefix=host, stdin=subprocess.DEVNULL)
    remove_cgroup(CGROUPS / "containers")
    assert (done.returncode, done.stdout) == (1, "open\n"), done.stderr
    assert [record["target"] for record in wait_for(lambda: denials(events(folder.name)))] == \
        ["/srv/data/secret"]
