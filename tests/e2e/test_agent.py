"""The agent's life: started on demand, shared, crashed, replaced and unloaded."""

import contextlib
import errno
import fcntl
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from harness import (BINARY, SCRATCH, UNPROBED, Worker, bailiff, denials, events, run, serial,
                     wait_for, write_policy)

AGENT = Path("/sys/fs/cgroup/bailiff/agent/cgroup.procs")
PINS = Path("/sys/fs/bpf/bailiff")
FORBIDDEN = "open('/etc/fstab')"


def role(pid):
    """The name of the worker that this process is, or None."""
    try:
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return None
    return words[2] if words[1:2] == ["--worker"] else None


def agent_pid():
    """Of the agent on demand. If only its workers are left, then of one of those."""
    pids = map(int, AGENT.read_text().split() if AGENT.exists() else [])
    return min(pids, key=lambda pid: (role(pid) is not None, pid), default=None)


def worker_pid(name, agent=None):
    agent = agent or agent_pid()
    children = Path(f"/proc/{agent}/task/{agent}/children").read_text().split()
    return next((int(pid) for pid in children if role(pid) == name), None)


def stop_agent():
    os.kill(agent_pid(), signal.SIGTERM)
    wait_for(lambda: not agent_pid())


def bpf_objects():
    return subprocess.check_output("bpftool prog; bpftool link", shell=True, text=True)


@contextlib.contextmanager
def no_agent():
    """Kills the agent that our runs started, and keeps them from starting another."""
    with open("/run/bailiff/start.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.kill(agent_pid(), signal.SIGKILL)
        wait_for(lambda: not agent_pid())
        yield


@contextlib.contextmanager
def service(settings, may_warn=None):
    path = SCRATCH / "agent.yaml"
    path.write_text(settings)
    agent = subprocess.Popen([BINARY, "agent", "--config", path], stderr=subprocess.PIPE, text=True)
    try:
        while "is ready" not in (line := agent.stderr.readline()):
            assert may_warn and may_warn in line, line
        yield agent
    finally:
        agent.terminate()
        assert agent.wait(60) == 0


def assert_adds_up(records):
    assert [record["sandbox_seq"] for record in records] == list(range(1, len(records) + 1))
    totals = records[-1]["totals"]
    for verdict in ("allowed", "denied"):
        assert totals[verdict] == sum(r["count"] for r in records if r.get("verdict") == verdict)
    assert totals["lost"] == sum(r.get("count", 0) for r in records if r["type"] == "loss")


@pytest.mark.slow
def test_fifty_runs_from_cold_each_get_their_own_verdicts():
    assert bailiff("unload").returncode == 0
    assert not agent_pid() and not PINS.exists()
    top = SCRATCH / "fifty"
    top.mkdir()
    files = [top / str(number) for number in range(50)]
    for file in files:
        file.write_text(f"{file.name}\n")
    stop, outsider = threading.Event(), []

    def read_from_outside():
        while not stop.wait(0.5):
            try:
                outsider.append(all(file.read_text() for file in files))
            except OSError:
                outsider.append(False)

    thread = threading.Thread(target=read_from_outside)
    thread.start()
    script = f"echo ready; read go; cat {top}/$0 {top}/$1 2>&1"
    runs = [subprocess.Popen([BINARY, "run", *UNPROBED,
                              "-p", write_policy({"files": {"read": file}}),
                              "--name", f"fifty-{number}", "--", "sh", "-c", script, str(number),
                              str((number + 1) % 50)], stdin=subprocess.PIPE, cwd=SCRATCH,
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            for number, file in enumerate(files)]
    try:
        assert [process.stdout.readline() for process in runs] == ["ready\n"] * 50
        assert len(bailiff("ps").stdout.splitlines()) == 51
        for process in runs:
            print("go", file=process.stdin, flush=True)
        outputs = [process.communicate(timeout=200) for process in runs]
    finally:
        stop.set()
        thread.join()
    assert outsider and all(outsider)

    log = events()
    assert len([record for record in log if record["type"] == "agent"]) == 1
    assert [record["seq"] for record in log] == list(range(1, len(log) + 1))
    for number, (stdout, stderr) in enumerate(outputs):
        own, other = files[number], files[(number + 1) % 50]
        assert stdout == f"{number}\ncat: {other}: Permission denied\n"
        assert f"denied 1 operation in fifty-{number}:" in stderr
        records = [record for record in log if record.get("sandbox") == f"fifty-{number}"]
        assert [(r["target"], r["verdict"]) for r in records
                if r.get("target", "").startswith(str(top))] == [(str(own), "allowed"),
                                                                 (str(other), "denied")]
        assert_adds_up(records)


def test_enforcement_and_events_outlive_the_agent():
    box = Worker({})
    # A kill loses what the agent has taken and not yet written.
    assert not box.do("pass").denials
    with no_agent():
        during = box.do(FORBIDDEN)
        assert during.errno == errno.EACCES
    assert [record["target"] for record in during.denials] == ["/etc/fstab"]
    assert box.close() == 0
    records = events(box.name)
    assert_adds_up(records)
    assert (records[-1]["cause"], records[-1]["totals"]["lost"]) == ("exited", 0)


def test_next_agent_ends_a_sandbox_whose_run_died_unseen():
    box = Worker({})
    box.do("subprocess.Popen(['sleep', '600'], start_new_session=True)")
    cgroup = Path(events(box.name)[0]["cgroup"])
    with no_agent():
        box.process.kill()
        box.process.wait()
        wait_for(lambda: not (cgroup / "cgroup.procs").read_text())
    assert cgroup.exists()
    assert bailiff("ps").returncode == 0
    wait_for(lambda: not cgroup.exists())
    assert events(box.name)[-1]["cause"] == "abandoned"


def test_stored_and_lost_add_up_when_the_reader_is_paused():
    count, deep = 3000, SCRATCH.joinpath(*["d" * 200] * 15)
    deep.mkdir(parents=True)
    box = Worker({"audit": {"files": "none"}}, flags=["--fail-on-deny"])
    os.kill(reader := worker_pid("log"), signal.SIGSTOP)
    try:
        outcome = box.do("""
            result = 0
            for _ in range(count):
                result += libc.open(path.encode(), 0) < 0 and ctypes.get_errno() == errno.EACCES
            """, seconds=200, count=count, path=deep)
    finally:
        os.kill(reader, signal.SIGCONT)
    assert outcome.result == count
    assert box.close() == 123
    records = events(box.name)
    stored = sum(record["count"] for record in records if record.get("target") == str(deep))
    marks = sum("mark-2" in record.get("target", "") for record in records)
    lost = records[-1]["totals"]["lost"]
    assert 0 < lost == count + 1 - stored - marks
    assert_adds_up(records)


def test_service_takes_over_live_sandboxes_and_uses_its_settings(state_dir):
    box = Worker({})
    with service("redact: ['corp-([0-9]+)']\nsegment_size: 16K\n"):
        wait_for(lambda: not agent_pid())
        assert box.do(FORBIDDEN).denials[0]["target"] == "/etc/fstab"
        assert "running already" in bailiff("agent").stderr
        assert bailiff("unload").returncode == 1
        done = run({}, "true", "corp-1234", "--password=hunter2", "https://u:pw@example.com/")
        assert box.close() == 0
    redacted = ["true", "corp-[redacted]", "--password=[redacted]",
                "https://u:[redacted]@example.com/"]
    first, second = events(done.name)[:2]
    assert first["command"] == second["args"] == redacted
    assert_adds_up(events(box.name))
    assert list(Path(state_dir, "log").glob("*.zst"))
    assert events()[-1]["action"] == "stop"


def test_bad_settings_stop_the_agent():
    (SCRATCH / "bad.yaml").write_text("idle: 5m\nredact: ['(']\n")
    done = bailiff("agent", "--config", "bad.yaml")
    assert done.returncode == 2 and "bad.yaml:2:" in done.stderr


@pytest.fixture
def impatient():
    settings = Path("/etc/bailiff/agent.yaml")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text("idle: 1s\n")
    yield
    settings.unlink()


def test_idle_agent_leaves_and_the_next_reuses_the_programs(impatient):
    own = ["--state-dir", SCRATCH / f"state-{next(serial)}"]
    assert bailiff("run", *own, "--", "true").returncode == 0
    loaded = bpf_objects()
    wait_for(lambda: not agent_pid())
    assert bailiff("run", *own, "--", "cat", "/etc/fstab").returncode == 1
    assert bpf_objects() == loaded
    assert bailiff("events", *own).stdout.count("agent      start") == 2


@pytest.mark.slow
def test_a_busy_agent_keeps_its_log_and_its_build():
    other = SCRATCH / "other-build"
    build_id = bytes.fromhex(next(PINS.glob("build-*")).name.removeprefix("build-"))
    other.write_bytes(Path(BINARY).read_bytes().replace(build_id, build_id[::-1]))
    other.chmod(0o755)
    attempt = [other, "run", "--", "cat", "/etc/fstab"]
    box = Worker({})
    elsewhere = bailiff("run", "--state-dir", SCRATCH / "elsewhere", "--", "echo", "started")
    assert (elsewhere.returncode, elsewhere.stdout) == (125, "")
    assert "--state-dir /scratch/state-" in elsewhere.stderr
    refused = subprocess.run(attempt, capture_output=True, text=True, cwd=SCRATCH)
    assert refused.returncode == 125 and "another build" in refused.stderr
    assert box.close() == 0
    assert subprocess.run(attempt, capture_output=True, cwd=SCRATCH).returncode == 1
    assert (PINS / f"build-{build_id[::-1].hex()}").exists()


def test_an_agent_that_leaves_first_sends_the_answers_that_it_owes():
    assert run({}, "true").returncode == 0
    pid, hello, retire = agent_pid(), b"\0\0\0\2\x0a\0", b"\0\0\0\2\x12\0"
    with socket.socket(socket.AF_UNIX) as control:
        control.settimeout(120)
        control.connect("/run/bailiff/control")
        control.sendall(hello + retire)
        answer = control.makefile("rb").read()
    assert os.environ["BAILIFF_STATE_DIR"].encode() in answer
    assert len(answer) == 4 + int.from_bytes(answer[:4], "big")
    wait_for(lambda: agent_pid() != pid)


def test_unload_never_frees_a_workload():
    box = Worker({})
    refused = bailiff("unload")
    assert refused.returncode == 1 and "1 sandbox is running" in refused.stderr
    assert box.do(FORBIDDEN).errno == errno.EACCES
    assert bailiff("unload", "--force").returncode == 0
    assert box.close() == 137
    assert not PINS.exists() and not AGENT.parents[1].exists()
    wait_for(lambda: not bpf_objects())
    assert denials(events(box.name))
