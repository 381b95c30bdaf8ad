"""Secrets that a sandbox is given stay out of all that is stored, and still reach the workload."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from attached import CGROUPS, entering, remove_cgroup, succeeds
from harness import (SCRATCH, Worker, assert_works, bailiff, events, run, serial, wait_for,
                     write_policy)

pytestmark = pytest.mark.any_kernel

MASK = "[redacted]"
# Each secret starts so, and has no shape that would give it away.
MARK = "plum"


def assert_nowhere(*tops):
    files = [path for top in tops for path in Path(top).rglob("*") if path.is_file()]
    assert files and not [path for path in files if MARK.encode() in path.read_bytes()]


def arguments(name):
    return [record["args"][1:] for record in events(name) if record.get("args", [""])[0] == "true"]


def test_values_variables_and_labels_reach_no_log_export_or_bundle(state_dir):
    policy = {"vars": {"DSN": "db/$PLAIN"}, "files": {"read": "$DATA"}, "env": {
        "keep": ["KEPT_SECRET"],
        "set": {"DB_PASSWORD": "plum-a", "MOTTO": "plum-b", "API_TOKEN": "$API_TOKEN",
                "DSN": "$DSN"}}}
    variables = ["--var=API_TOKEN=plum-c", "--var=PLAIN=plum-d", "--var=DATA=/etc/ssl/certs"]
    out = SCRATCH / f"out-{next(serial)}"
    out.mkdir()
    script = """echo $DB_PASSWORD $MOTTO $API_TOKEN $DSN $GIVEN_KEY
                env true $DB_PASSWORD -x$API_TOKEN $KEPT_SECRET $GIVEN_KEY plain"""
    done = run(policy, "sh", "-c", script, "plum-h",
               flags=[*variables, "--env=GIVEN_KEY=plum-e", "--label=token=plum-f",
                      "--label=team=a", "--label=repo=https://me:plum-i@a.test",
                      "--result", out / "result"],
               env={**os.environ, "KEPT_SECRET": "plum-g", "CALLERS_TOKEN": "plum-h"})
    assert done.stdout == "plum-a plum-b plum-c db/plum-d plum-e\n", done.stderr
    start = events(done.name)[0]
    assert set(start["policy"]["env"]["set"].values()) == {MASK}
    assert start["labels"] == {"token": MASK, "team": "a", "repo": f"https://me:{MASK}@a.test"}
    assert [start["vars"][name] for name in ("API_TOKEN", "PLAIN", "DSN", "DATA")] == [
        MASK, MASK, MASK, "/etc/ssl/certs"]
    assert arguments(done.name) == [[MASK, f"-x{MASK}", MASK, MASK, "plain"]]

    succeeds("evidence", "--sandbox", done.name, "--out", out / "bundle")
    for form in "text", "json", "ocsf":
        (out / form).write_text(succeeds("events", "--format", form).stdout)
    (out / "learned").write_text(succeeds("learn", "--sandbox", done.name).stdout)
    assert_nowhere(state_dir, out)
    assert not list(Path("/run/bailiff").glob("sandbox-*"))
    replayed = succeeds("replay", "-p", write_policy(policy), "--sandbox", done.name, "--json")
    assert json.loads(replayed.stdout)["warnings"] == []


def test_the_next_agent_masks_them_and_reloads_with_them(state_dir):
    folder = SCRATCH / f"shelf-{next(serial)}"
    (folder / "plum-a").mkdir(parents=True)
    policy = {"files": {"read": f"{folder}/$BUCKET_KEY"}, "env": {"set": {"A_TOKEN": "plum-b"}}}
    box = Worker(policy, flags=["--var", "BUCKET_KEY=plum-a"])
    kept, = Path("/run/bailiff").glob("sandbox-*")
    assert kept.stat().st_mode & 0o777 == 0o600
    agent = [record["pid"] for record in events(None, "--type", "agent") if "pid" in record][-1]
    os.kill(agent, signal.SIGKILL)
    wait_for(lambda: bailiff("reload", box.name, "-p", box.policy).returncode == 0)
    assert_works(box, "subprocess.run(['true', os.environ['A_TOKEN']])")
    assert arguments(box.name) == [[MASK]]
    assert_nowhere(state_dir)
    # The path itself is an event's target, which is not masked.
    assert_works(box, "os.listdir(path)", path=folder / "plum-a")
    assert box.close() == 0 and not kept.exists()


def test_an_attached_workloads_own_variables_are_masked():
    cgroup = CGROUPS / f"job-{next(serial)}"
    cgroup.mkdir()
    script = "echo up; read line; env true $JOB_TOKEN $COLOUR; echo done; read line"
    with subprocess.Popen([*entering(cgroup), "sh", "-c", script, "plum-a"], text=True,
                          env={**os.environ, "JOB_TOKEN": "plum-a", "COLOUR": "red"},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=SCRATCH) as job:
        job.stdout.readline()
        name = succeeds("attach", "-p", "base", "--cgroup", cgroup).stdout.strip()
        print(file=job.stdin, flush=True)
        job.stdout.readline()
        succeeds("detach", name)
    remove_cgroup(cgroup)
    assert events(name)[0]["command"][-1] == MASK and arguments(name) == [[MASK, "red"]]
