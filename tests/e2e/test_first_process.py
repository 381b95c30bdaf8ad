"""A run's own process numbers, and its first process, which the workload cannot touch."""

import os
import signal
import time
from errno import EACCES, EPERM
from pathlib import Path

import pytest

from harness import PYTHON, assert_works, denials, events, run, serial, wait_for
from outsiders import try_each
from test_agent import no_agent
from test_run import is_gone, processes, start

SECRET = "quince-" + "jelly"
PSUTIL = """if True:
    import psutil, subprocess
    child = subprocess.Popen(["sleep", "600"])
    listed = subprocess.check_output(["ps", "-A", "-o", "pid="], text=True).split()
    assert str(child.pid) in listed and len(listed) == 4, listed
    assert [each.pid for each in psutil.Process().children(recursive=True)] == [child.pid]
    print(*(each.name() for each in psutil.process_iter()))
    """


@pytest.fixture
def box(workers, user):
    return workers({"files": {"write": ["/proc"]}}, user, flags=["--env", f"KEY={SECRET}"])


def test_ps_and_psutil_find_the_sandboxs_processes_and_no_others(user):
    done = run({}, "/usr/bin/python3", "-I", "-c", PSUTIL, flags=["--user", user, "--fail-on-deny"])
    assert (done.returncode, done.stdout, done.stderr) == (0, "bailiff python3 sleep\n", "")


def test_the_first_process_shows_its_name_and_nothing_of_its_caller(box):
    shown = assert_works(box, """
        result = [os.getppid(), *(open(f'/proc/1/{name}').read() for name in ('comm', 'cmdline'))]
        open('/proc/1/status').read()
        """).result
    assert shown[1] == "bailiff\n" and shown[2].endswith("bailiff\0") and SECRET not in shown[2]
    steps = {**dict.fromkeys([
        "open('/proc/1/environ').read()", "open('/proc/1/mem', 'rb')", "open('/proc/1/maps')",
        "os.readlink('/proc/1/fd/3')", "os.listdir('/proc/1/root')", "os.chdir('/proc/1/cwd')",
        "open('/proc/1/oom_score_adj', 'w')"], EACCES), **dict.fromkeys([
            "os.kill(1, signal.SIGKILL)", "os.kill(1, signal.SIGSTOP)",
            "syscall(101, 0x4206, 1, 0, 0)", "syscall(438, os.pidfd_open(1), 3, 0)",
            "os.setpriority(os.PRIO_PROCESS, 1, 19)",
            "syscall(302, 1, 0, bytes(16), None)"], EPERM)}
    outcome = try_each(box, steps)
    assert outcome.result == steps
    assert [(each["detail"], each["target"]) for each in outcome.denials
            if each["action"] == "signal"] == [("SIGKILL", str(box.first)),
                                               ("SIGSTOP", str(box.first))]
    assert "State:\tS" in Path(f"/proc/{box.first}/status").read_text()


def test_the_workload_has_nothing_that_the_first_process_keeps(box, user):
    status = dict(line.split(":\t") for line in
                  Path(f"/proc/{box.pid}/status").read_text().splitlines() if ":\t" in line)
    assert len(set(status["Uid"].split())) == 1
    assert user == "root" or int(status["CapPrm"], 16) == 0
    assert int(status["SigBlk"], 16) == 0


@pytest.mark.any_kernel
def test_orphans_are_reaped_and_events_keep_the_hosts_numbers():
    name = f"orphans-{next(serial)}"
    process = start("(true &); (true &); while ps -Ao stat= | grep -q Z; do :; done; echo ready; "
                    "read line; echo $PPID; exec cat /etc/fstab 2>&-", "--name", name)
    _, (pid,) = processes(name)
    assert process.communicate("\n")[0] == "1\n"
    records = events(name)
    assert [records[0]["pid"], denials(records)[0]["pid"]] == [pid, pid]


@pytest.mark.any_kernel
def test_the_command_may_start_a_session_and_signal_its_group():
    done = run({}, *PYTHON, "-c", "import os; os.killpg(os.getpgrp(), 18); os.setsid()",
               flags=["--fail-on-deny"])
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.any_kernel
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_the_time_limit_needs_neither_run_nor_the_agent(number):
    name = f"alone-{next(serial)}"
    process = start("setsid sleep 600 & echo ready; wait", "--name", name, "--timeout", "5s")
    began, (_, pids) = time.monotonic(), processes(name)
    process.send_signal(signal.SIGSTOP)
    with no_agent():
        os.kill(process.pid, number)
        wait_for(lambda: all(map(is_gone, pids)), 30)
        assert time.monotonic() - began < 20
    process.send_signal(signal.SIGCONT)
    assert process.wait(120) == (124 if number == signal.SIGSTOP else -9)
    assert run({}, "true").returncode == 0
    ended = wait_for(lambda: events(name)[-1].get("cause"))
    assert ended == ("timeout" if number == signal.SIGSTOP else "abandoned")
    assert not list(Path("/run/bailiff").glob(f"exec-{events(name)[0]['sandbox_id']}"))
