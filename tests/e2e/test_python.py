"""The Python package, briefly, and the two options that it rests on. tests/evals has the rest."""

import asyncio
import errno
import os
import signal
import subprocess

import pytest

import bailiff
import harness
from harness import BINARY, PYTHON, SCRATCH, wait_for

pytestmark = pytest.mark.any_kernel


@pytest.fixture(autouse=True)
def program(monkeypatch):
    monkeypatch.setenv("BAILIFF", BINARY)


def test_commands_files_and_denials():
    secret = SCRATCH / "python-answers"
    secret.write_text("42")
    with bailiff.Sandbox(user="nobody", labels={"task": "t1"}) as box:
        box.write_file("new/-a b", b"\xff\r\n")
        assert box.read_bytes("new/-a b") == b"\xff\r\n"
        done = box.exec(["sh", "-c", f"cat /dev/stdin; ln -s {secret} link; cat link; exit 125"],
                        input="é")
        assert (done.returncode, done.cause, done.stdout) == (125, "exited", "é")
        assert done.stderr == "cat: link: Permission denied\n"
        assert list(map(str, done.denials)) == [f"read {secret}"]
        assert f"allow with files.read: {secret}" in done.messages
        with pytest.raises(PermissionError) as refusal:
            box.write_file("link", "0")
        assert (refusal.value.errno, secret.read_text()) == (errno.EACCES, "42")
        assert box.exec(["sleep", "600"], timeout=0.2).cause == "timeout"
        with pytest.raises(bailiff.CommandRefused, match="cannot enter missing"):
            box.exec(["true"], cwd="missing")
    assert (box.outcome.cause, box.outcome.complete) == ("exited", True)
    assert [denial.action for denial in box.outcome.denials] == ["read", "write"]
    assert not os.listdir(box.workdir)
    with pytest.raises(bailiff.SandboxEnded, match="was closed"):
        box.exec(["true"])


def test_a_sandbox_that_is_killed_is_an_error_and_no_result():
    async def main():
        async with bailiff.AsyncSandbox() as box:
            running = asyncio.create_task(box.exec(["sh", "-c", ">begun; sleep 600"]))
            await box.exec(["sh", "-c", "until [ -e begun ]; do sleep 0.1; done"], timeout=60)
            assert harness.bailiff("kill", box.name).returncode == 0
            with pytest.raises(bailiff.SandboxEnded, match="was killed"):
                await running

    asyncio.run(main())


def test_a_killed_harness_leaves_no_sandbox_though_its_worker_lives():
    script = f"""if True:
        import os, sys
        sys.path.insert(0, {os.path.dirname(bailiff.__path__[0])!r})
        import bailiff
        box = bailiff.Sandbox(name="orphan")
        box.start()
        if os.fork():
            print("ready", flush=True)
        sys.stdin.read()"""
    with subprocess.Popen([*PYTHON, "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        assert "orphan" in harness.bailiff("ps").stdout
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: "orphan" not in harness.bailiff("ps", "--layers").stdout, pause=0.5)


def test_grading_takes_only_the_named_files():
    source = SCRATCH / "python-task"
    source.mkdir()
    (source / "check [1].sh").write_text('[ ! -e planted ] && [ "$(cat answer)" = 42 ]')
    with bailiff.Task(source, hidden=["check [1].sh"]) as task, task.sandbox() as box:
        assert box.exec(["sh", "-c", "ls; echo 42 >answer; >planted"]).stdout == ""
        grade = box.grade(["sh", "check [1].sh"], submit=["answer"])
    assert (grade.verdict, grade.denials) == ("passed", ())
    assert grade.solving.sandbox_id != grade.grading.sandbox_id
