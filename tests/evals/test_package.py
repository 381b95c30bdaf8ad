"""The package's edges, and many samples at once."""

import asyncio
import errno
import gc
import json
import os
import signal
import subprocess
import time
import tracemalloc
from pathlib import Path

import pytest

import bailiff
import harness
import members
from harness import SCRATCH, wait_for
from test_agent import service

CROWD = 200


def listed():
    return json.loads(harness.bailiff("ps", "--layers", "--json").stdout)


@pytest.fixture(scope="module")
def box():
    with bailiff.Sandbox() as box:
        yield box


def test_output_is_bounded_and_keeps_its_end(box):
    tracemalloc.start()
    done = box.exec(["sh", "-c", "head -c 20M /dev/zero; echo end; echo said >&2"], output_limit=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (done.stdout_bytes, done.stderr, done.truncated) == (b"\0\0\0\0end\n", "said\n", True)
    assert peak < 2 << 20


def test_a_program_that_did_not_start_is_told_from_its_status(box):
    results = map(box.exec, [["missing"], ["/etc/passwd"], ["sh", "-c", "exit 127"]])
    assert [(done.returncode, bool(done.not_run), done.stderr) for done in results] == [
        (127, True, ""), (126, True, ""), (127, False, "")]


def test_a_policy_for_one_command(box):
    write = ["sh", "-c", ">made"]
    done = box.exec(write, policy="base")
    assert done.returncode and "Permission denied" in done.stderr
    assert [(denial.target, denial.ruled_by) for denial in done.denials] == [
        (f"{box.workdir}/made", "base")]
    assert box.exec(["sh", "-c", "[ ! -e made ] && >made"]).returncode == 0
    with pytest.raises(bailiff.ConfigError, match="no-such-policy"):
        box.exec(write, policy="no-such-policy")


def test_no_file_leads_the_harness_astray(box):
    box.exec(["sh", "-c", "mkfifo fifo; ln -s /dev/zero zero; ln -s loop loop; echo 1234 >five"])
    for name, code in [("fifo", errno.EINVAL), ("zero", errno.EINVAL), ("loop", errno.ELOOP),
                       ("five", errno.EFBIG), ("-", errno.ENOENT)]:
        with pytest.raises(OSError) as failure:
            box.read_bytes(name, limit=4)
        assert (failure.value.errno, failure.value.filename) == (code, name)
    with pytest.raises(OSError, match="Invalid argument"):
        box.write_file("fifo", "")


def test_cancelling_a_command_kills_it_alone():
    async def main():
        async with bailiff.AsyncSandbox() as box:
            running = asyncio.create_task(box.exec(["sh", "-c", "sleep 3600 & echo $! >pid; wait"]))
            await box.exec(["sh", "-c", "until [ -s pid ]; do sleep 0.2; done"])
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            done = await box.exec(["sh", "-c", "while kill -0 $(cat pid); do sleep 0.2; done"],
                                  timeout=600)
            assert done.cause == "exited"
            first, second = await asyncio.gather(box.close(), box.close())
            assert first == second

    asyncio.run(main())


def test_a_sandbox_that_is_dropped_or_cancelled_as_it_starts_ends():
    async def main():
        starting = asyncio.create_task(bailiff.AsyncSandbox(name="gone-1").start())
        await asyncio.sleep(0)
        starting.cancel()
        await asyncio.gather(starting, return_exceptions=True)

    asyncio.run(main())
    bailiff.Sandbox(name="gone-2").start()
    gc.collect()
    wait_for(lambda: subprocess.run(["pgrep", "-f", "name=gone-"]).returncode, 600, pause=1)
    assert not [each for each in listed() if each["sandbox"].startswith("gone-")]


def test_the_sandboxs_own_time_limit():
    with bailiff.Sandbox(timeout=0.1) as box:
        wait_for(lambda: not box._hold.is_alive(), 600)
        with pytest.raises(bailiff.SandboxEnded, match="time limit"):
            box.exec(["true"])
        assert box.grade(["true"], submit=["a"]).verdict == "timeout"


@pytest.mark.parametrize("then, end", [("kill", (123, "rule")), ("freeze", (124, "timeout"))])
def test_a_sandbox_that_a_rule_stops_is_flagged(then, end):
    with bailiff.Sandbox(on_deny=then) as box:
        done = box.exec(["cat", "/etc/shadow"], timeout=20)
        assert (done.returncode, done.cause) == end
        assert list(map(str, done.denials)) == ["read /etc/shadow"]
        grade = box.grade(["true"], submit=["a"])
    assert (grade.verdict, grade.solving.cause) == ("flagged", "rule")


def test_bailiffs_death_is_no_result():
    box = bailiff.Sandbox()
    box.start()
    box._hold.process.send_signal(signal.SIGKILL)
    with pytest.raises(bailiff.HostError, match="killed by signal 9"):
        box.exec(["sleep", "600"])
    wait_for(lambda: box.name not in str(listed()), 600, pause=1)


def test_a_member_needs_no_sudo():
    member = members.Member(2000, [members.install()])
    member.write({"task/check": '[ "$(cat answer)" = 42 ]', "task/answer": ""})
    subprocess.run(["cp", "-r", bailiff.__path__[0], member.work], check=True)
    script = """if True:
        import bailiff
        with bailiff.Task("task", hidden=["check"]) as task, task.sandbox() as box:
            done = box.exec(["sh", "-c", "echo 42 >answer; id -u >&2"])
            print(done.stderr, box.grade(["sh", "check"], submit=["ans*"]).verdict)"""
    with service("version: 1\n"):
        done = subprocess.run(["/usr/bin/python3", "-Sc", script], capture_output=True,
                              **member.options(BAILIFF="bailiff", PYTHONPATH=""))
    assert done.stdout == "2000\n passed\n", done.stderr


def traces():
    """Everything on the host that a sandbox makes."""
    processes = subprocess.run(["pgrep", "-af", "bailiff (start|exec)|^sleep 3600"],
                               capture_output=True, text=True).stdout.splitlines()
    return {"listed": [each["sandbox"] for each in listed()], "processes": processes,
            "cgroups": sorted(Path("/sys/fs/cgroup").glob("**/bailiff*/*/cgroup.procs")),
            "loops": sorted(Path("/sys/block").glob("loop*/loop")),
            "layers": sorted((SCRATCH / "state/layers").glob("*")),
            "run": sorted(Path("/run/bailiff").glob("exec-*")),
            "tmp": sorted(Path("/tmp").glob("*bailiff*")),
            "mounts": Path("/proc/mounts").read_text(),
            "descriptors": len(os.listdir("/proc/self/fd"))}


def test_200_samples_at_once_leave_nothing(box):
    async def sample(number, all_live):
        async with bailiff.AsyncSandbox(labels={"sample": number}) as box:
            await box.exec(["sh", "-c", f"echo {number} >>mine; sleep 3600 &"])
            if await all_live.wait() == 0:
                during.update(traces())
            await all_live.wait()
            assert await box.read_file("mine") == f"{number}\n"
        return box.outcome

    async def main():
        all_live = asyncio.Barrier(CROWD)
        return await asyncio.gather(*(sample(number, all_live) for number in range(CROWD)))

    before, during = traces(), {}
    outcomes = asyncio.run(main())
    assert {(each.cause, each.complete, each.denials) for each in outcomes} == {
        ("exited", True, ())}
    for kind in ("listed", "processes", "cgroups", "loops", "layers", "run"):
        assert len(during[kind]) >= len(before[kind]) + CROWD, kind
    # The kernel lets go of a loop device a moment after its last user.
    deadline = time.monotonic() + 60
    while (after := traces()) != before and time.monotonic() < deadline:
        time.sleep(1)
    assert after == before
