"""The probe that the first run of each template makes unasked, and what later runs have of it."""

import hashlib
import json
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import (BINARY, SCRATCH, bailiff, events, run, serial, snapshot, wait_for,
                     write_policy)
from test_agent import agent_pid

pytestmark = pytest.mark.any_kernel
TIGHT = {"on_deny": "kill", "limits": {"pids": 1, "cpus": 0.5, "memory": "16M"},
         "audit": {"on_loss": "deny"},
         "files": {"write": ["$WORKDIR"], "deny": [{"path": "/run/*probe*", "then": "kill"}]}}


def launch(path, flags=(), **options):
    name = f"first-{next(serial)}"
    done = bailiff("run", "-p", path, "--name", name, *flags, "--", "true", probing=True, **options)
    done.name = name
    return done


def outcomes(records):
    return [record["probe"]["outcome"] for record in records if record["action"] == "result"]


def workloads(records):
    return [(record["action"], record.get("target"), record.get("verdict"))
            for record in records if record["type"] != "probe"]


@pytest.mark.parametrize("flags", [
    [], pytest.param(["--audit", "--user", "nobody"], marks=pytest.mark.slow)])
def test_the_first_run_is_probed_and_is_otherwise_as_the_second(flags):
    path, work = write_policy(TIGHT), SCRATCH / f"work-{next(serial)}"
    work.mkdir()
    before, records, results = snapshot(work), [], []
    for _ in range(2):
        result = SCRATCH / f"result-{next(serial)}.json"
        done = launch(path, flags=[*flags, "--fail-on-deny", "--result", result], cwd=work)
        assert done.returncode == 0 and "probe" not in done.stderr, done.stderr
        records.append(events(done.name))
        results.append(json.loads(result.read_text()))
    first, second = records
    assert outcomes(first).count("passed") >= 15 and "failed" not in outcomes(first)
    assert second[0]["probed_in"] == first[0]["sandbox_id"] and "probed_in" not in first[0]
    assert "probe" not in {record["type"] for record in second}
    assert workloads(first) == workloads(second)
    assert first[-1]["hits"] == second[-1]["hits"]
    assert snapshot(work) == before
    for key in "status", "denied", "lost", "changed_files", "limits":
        assert results[0][key] == results[1][key]


@pytest.mark.slow
def test_the_limits_hold_afterwards_and_a_grant_that_it_used_is_still_recorded():
    path = write_policy({"limits": {"pids": 5, "cpus": 0.5, "memory": "64M"},
                         "process": {"capabilities": ["setuid"]}})
    name = bailiff("start", "-p", path, probing=True).stdout.strip()
    try:
        cgroup = Path(events(name)[0]["cgroup"])
        assert [(cgroup / file).read_text().split()[0]
                for file in ("pids.max", "cpu.max", "memory.max", "exec-1/memory.max")] == [
            "6", "50000", str(64 << 20), str(64 << 20)]
        assert bailiff("exec", name, "--", "setpriv", "--reuid=1", "true").returncode == 0
    finally:
        bailiff("kill", name)
    records = events(name)
    assert "passed" in outcomes(records)
    assert ("capability", "setuid", "allowed") in workloads(records)


@pytest.mark.needs_lsm
def test_of_many_at_once_one_is_probed_and_the_evidence_credits_the_rest():
    path, label = write_policy({"limits": {"pids": 99}}), f"many={next(serial)}"
    runs = [subprocess.Popen([BINARY, "run", "-p", path, "--label", label, "--", "true"],
                             cwd=SCRATCH) for _ in range(4)]
    assert [each.wait(timeout=120) for each in runs] == [0] * 4
    starts = [record for record in events(None, "--label", label, "--type", "sandbox")
              if record["action"] == "start"]
    assert [start.get("probed_in") for start in starts] == [None] + [starts[0]["sandbox_id"]] * 3
    assert starts[0]["live_digest"] == hashlib.sha256(
        f"{starts[0]['sandbox_id']}\n".encode()).hexdigest()
    out = SCRATCH / f"bundle-{next(serial)}"
    made = json.loads(bailiff("evidence", "--json", "--sandbox", starts[3]["sandbox"],
                              "--out", out).stdout)
    assert made["controls"]["AC-3"]["standing"] == "supported"
    assert starts[0]["sandbox"] in (out / "report.html").read_text()
    assert bailiff("verify", out).returncode == 0


@pytest.mark.slow
def test_who_probes_and_who_relies_on_it():
    path = write_policy({"limits": {"pids": 98}})

    def state(*flags):
        records = events(launch(path, flags=flags).name)
        return "probed" if outcomes(records) else "relies" if "probed_in" in records[0] else "no"

    assert [state("--no-probe"), state("--user", "nobody"), state(), state(), state("--probe"),
            state("--no-probe"), state("--timeout", "1h")] == [
        "no", "probed", "probed", "relies", "probed", "no", "probed"]
    assert bailiff("unload").returncode == 0
    assert [state(), state()] == ["probed", "relies"]


def test_none_is_made_from_a_pid_namespace_where_it_would_pass_for_the_workload():
    path, prefix = write_policy({"on_deny": "kill"}), ["unshare", "--pid", "--fork", "--mount-proc"]
    # An agent that was started there would end with the namespace.
    run({}, "true")
    done = launch(path, prefix=prefix)
    assert (done.returncode, done.stderr, outcomes(events(done.name))) == (0, "", [])
    done = launch(path, flags=["--probe"], prefix=prefix)
    assert done.returncode == 125 and "inside a PID namespace" in done.stderr


def fixtures():
    return [name for name in os.listdir("/run") if name.startswith("bailiff-probe-")]


def interrupted(path, name, number):
    """The status of a run that gets the signal while its probe is under way."""
    with subprocess.Popen([BINARY, "run", "-p", path, "--name", name, "--", "true"],
                          cwd=SCRATCH) as process:
        wait_for(fixtures, 180, pause=0.001)
        process.send_signal(number)
    return process.returncode


def unconfine(name):
    """Returns a function that puts the sandbox back."""
    key = struct.pack("Q", events(name)[0]["cgroup_id"])
    pin = next(Path("/sys/fs/bpf/bailiff").rglob("sandboxes"))
    entry = ["pinned", pin, "key", *map(str, key)]
    value = json.loads(subprocess.check_output(["bpftool", "-j", "map", "lookup", *entry]))["value"]
    subprocess.run(["bpftool", "map", "delete", *entry], check=True)
    return lambda: subprocess.check_call(["bpftool", "map", "update", *entry, "value", *value])


@pytest.mark.slow
def test_a_first_probe_that_gets_through_warns_and_counts_for_fail_on_deny():
    result = SCRATCH / "breached.json"
    with subprocess.Popen([BINARY, "run", "-p", write_policy({}), "--name", "breached",
                           "--fail-on-deny", "--result", result, "--", "true"],
                          cwd=SCRATCH, stderr=subprocess.PIPE, text=True) as process:
        wait_for(fixtures, 180, pause=0.001)
        process.send_signal(signal.SIGSTOP)
        try:
            unconfine("breached")
        finally:
            process.send_signal(signal.SIGCONT)
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 123 and "failed its probe" in said, said
    assert json.loads(result.read_text())["failed_trials"] >= 10


@pytest.mark.slow
def test_the_commands_of_a_sandbox_that_failed_its_probe_are_told():
    name = bailiff("start", "-p", write_policy({})).stdout.strip()
    result = Path(f"/run/{name}.json")
    restore = unconfine(name)
    assert bailiff("probe", name).returncode == 1
    restore()
    for _ in range(2):
        done = bailiff("exec", "--fail-on-deny", "--result", result, name, "--", "true")
        assert done.returncode == 123, done.stderr
        assert json.loads(result.read_text())["failed_trials"] >= 10
        os.kill(agent := agent_pid(), signal.SIGTERM)
        wait_for(lambda: not Path(f"/proc/{agent}").exists())
    assert bailiff("kill", name).returncode == 0


def allowing(*names):
    return {"process": {"allow": list(names)}}


ODD = {
    "no network": {"network": {"deny": ["*"]}},
    "no loopback": {"network": {"deny": [{"address": "127.0.0.0/8", "then": "offline"}]}},
    "any network": {"network": {"allow": ["*"]}},
    "names": {"network": {"allow": ["*.example.test:443"], "listen": [8080]}},
    "requests": {"on_deny": "freeze", "network": {"requests": ["GET https://api.test/v1/**"]}},
    "proxy": {"network": {"allow": ["*"], "proxy": "http://127.0.0.1:9"}},
    "any file": {"files": {"read": ["/"], "write": ["/"]}, "exec": {"allow": ["/"]}},
    "no temporary file": {"files": {"deny": ["/tmp", "/var/tmp", "/dev/shm"]}},
    "made": {"files": {"deny": [{"path": "**/fixture", "unless": "made"}]}},
    "quiet": {"audit": {"files": "none", "quiet": ["/", "*"]}},
    "quiet audit": {"mode": "audit", "audit": {"files": "none", "quiet": ["/", "*"]}},
    "audit with a gateway": {"mode": "audit", "network": {"requests": ["GET http://api.test/"]}},
    "mount": allowing("mount"),
    "namespaces": allowing("namespaces"),
    "user namespaces": allowing("user-namespaces"),
    "bpf": allowing("bpf", "perf", "chroot", "set-id"),
    "capabilities": {"process": {"capabilities": ["kill", "sys_ptrace", "dac_override"]}},
    "a layer": {"workspace": "keep", "files": {"write": ["$WORKDIR"]}},
    "a tool": {"on_deny": "kill", "tools": [
        {"name": "shell", "programs": ["/usr/bin/env"], "policy": "base"}]},
    "a coding agent": {"extends": "coding-agent"},
    "a job": {"extends": "ci-job"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ODD)
def test_no_sound_policy_fails_its_probe(name):
    work = SCRATCH / f"work-{next(serial)}"
    work.mkdir()
    done = launch(write_policy(ODD[name]), flags=["--fail-on-deny"], cwd=work,
                  env={**os.environ, "MODEL_API_KEY": "a-key-for-no-model"})
    assert done.returncode == 0 and "probe" not in done.stderr, done.stderr
    records = events(done.name)
    assert "passed" in outcomes(records)
    assert {record["type"] for record in records} <= {"sandbox", "probe", "exec", "file"}


@pytest.mark.slow
def test_a_probe_that_fails_has_the_next_run_probed():
    """The sandbox is taken out of the kernel, and then tried by `bailiff probe`."""
    path = write_policy({"limits": {"pids": 97}})
    name = bailiff("start", "-p", path, probing=True).stdout.strip()
    unconfine(name)
    assert bailiff("probe", name).returncode == 1
    assert events(None, "--type", "agent")[-1]["action"] == "probe-failed"
    assert bailiff("kill", name).returncode == 0
    shown = json.loads(bailiff("show", "--json", name).stdout)
    assert "probe" in [problem["kind"] for problem in shown["problems"]]
    assert "passed" in outcomes(events(launch(path).name))


@pytest.mark.slow
def test_a_probe_that_is_cut_off_leaves_the_next_run_to_make_one():
    path = write_policy({"limits": {"pids": 96}})
    assert interrupted(path, "cut", signal.SIGKILL) == -signal.SIGKILL
    assert "passed" in outcomes(events(launch(path).name))
    assert not outcomes(events("cut"))
    wait_for(lambda: not fixtures())


@pytest.mark.slow
def test_a_run_that_is_cancelled_meanwhile_starts_no_command():
    assert interrupted(write_policy({}), "cancelled", signal.SIGTERM) == 143
    wait_for(lambda: events("cancelled")[-1]["action"] == "end")
    assert not events("cancelled", "--type", "exec") and not fixtures()


@pytest.mark.slow
def test_a_probe_that_had_no_place_for_a_trial_serves_only_its_own_policy():
    path = write_policy({"vars": {"DATA": "/srv"}, "files": {"read": ["$DATA"]}})

    def passes(*flags, **options):
        return outcomes(events(launch(path, flags=flags, **options).name)).count("passed")

    assert [passes("--var", "DATA=/"), passes("--var", "DATA=/"), passes(cwd="/"), passes()] == [
        17, 0, 18, 0]
