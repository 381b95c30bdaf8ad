"""`run`, with real guests. Boots are slow, so one guest answers most questions."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.guest.host import CHECKOUT

from .support import LAUNCHER, launcher

PROBE = """
cat sample
echo complaint >/dev/stderr
printf %s "$1" >/out/argument
echo changed >sample
ls /sys/class/net >/out/interfaces
cat /sys/bus/pci/devices/*/class >/out/classes
cat /sys/kernel/security/lsm >/out/lsm
cat /proc/mounts >/out/mounts
date +%s >/out/time
modprobe veth && cat /sys/module/veth/initstate >/out/module
orphan=$(true & echo $!)
sleep 1
test -e /proc/$orphan; echo $? >/out/orphan
sleep 1000 &
exit 7
"""
ARGUMENT = "it's \"odd\" $HOME\n\\"
SAMPLE = bytes(range(256)) * 4096 + b"\0"


@dataclass
class Probe:
    done: subprocess.CompletedProcess[bytes]
    folder: Path
    ended: float

    def answer(self, name: str) -> str:
        return (self.folder / "out" / name).read_text()


@pytest.fixture(scope="module")
def probe(tmp_path_factory: pytest.TempPathFactory) -> Probe:
    folder = tmp_path_factory.mktemp("a folder")
    (folder / "sample").write_bytes(SAMPLE)
    done = launcher("run", "--out", "out", "--", "sh", "-c", PROBE, "sh", ARGUMENT, cwd=folder)
    assert done.returncode != 125, done.stderr.decode()
    return Probe(done, folder, time.time())


def test_status_and_output_pass_through(probe: Probe) -> None:
    assert probe.done.returncode == 7
    assert probe.done.stdout == SAMPLE
    stderr = [line for line in probe.done.stderr.splitlines() if not line.startswith(b"guest: ")]
    assert stderr == [b"complaint"]


def test_arguments_arrive_unchanged(probe: Probe) -> None:
    assert probe.answer("argument") == ARGUMENT


def test_writes_stay_in_the_guest(probe: Probe) -> None:
    assert (probe.folder / "sample").read_bytes() == SAMPLE


def test_there_is_no_network_card(probe: Probe) -> None:
    assert probe.answer("interfaces") == "lo\n"
    classes = probe.answer("classes").split()
    assert classes and not [code for code in classes if code.startswith("0x02")]


def test_the_guest_is_ready_for_tests(probe: Probe) -> None:
    mounts = {line.split()[1]: line.split()[2] for line in probe.answer("mounts").splitlines()}
    wanted = {"/sys/fs/cgroup": "cgroup2", "/sys/fs/bpf": "bpf", "/disk": "ext4", "/tmp": "tmpfs"}
    assert wanted.items() <= mounts.items()
    assert "bpf" in probe.answer("lsm").split(",")
    assert probe.answer("module") == "live\n"
    assert probe.answer("orphan") == "1\n"
    assert -2 < probe.ended - int(probe.answer("time")) < 60


def test_a_hang_fails() -> None:
    done = launcher("run", "--timeout", "8", "--", "sleep", "1000")
    assert done.returncode == 125
    assert b"the guest hung: not finished after 8 s" in done.stderr


def test_a_panic_fails_and_shows_the_console() -> None:
    done = launcher("run", "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    assert done.returncode == 125
    assert done.stdout == b""
    assert done.stderr.splitlines()[-1].startswith(b"guest: the kernel panicked")
    assert b"Call Trace" in done.stderr


def test_other_users_reach_a_checkout_beneath_a_closed_home() -> None:
    # Not in /tmp, where the guest makes the folders above its own.
    with tempfile.TemporaryDirectory(dir=CHECKOUT / "build") as home:
        clone = Path(home, "a clone")
        shutil.copytree(CHECKOUT / "tests/guest", clone / "tests/guest")
        program = clone / "build/e2e/echo"
        program.parent.mkdir(mode=0o700, parents=True)
        shutil.copy("/bin/echo", program)
        program.chmod(0o700)
        command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env"]
        done = subprocess.run(
            [*LAUNCHER, "run", "--", *command, program, "reached"], cwd=clone, capture_output=True
        )
        assert done.stdout == b"reached\n", done.stderr.decode()
        assert [Path(path).stat().st_mode & 0o777 for path in (home, program)] == [0o700] * 2


def test_sigterm_leaves_nothing_behind(tmp_path: Path) -> None:
    with subprocess.Popen(
        [*LAUNCHER, "run", "--", "sh", "-c", "echo up; sleep 1000"],
        cwd=CHECKOUT,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout is not None
        first = process.stdout.readline()
        children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True)
        process.terminate()
    assert first == "up\n"
    assert process.returncode == 128 + signal.SIGTERM
    assert len(children.stdout.split()) == 2
    assert not [pid for pid in children.stdout.split() if Path("/proc", pid).exists()]
    assert not list(tmp_path.iterdir())
