"""A command's own terminal works like the caller's, which it can neither change nor ask."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios
import time
from pathlib import Path

import pytest

from attached import succeeds
from harness import BINARY, SCRATCH, serial, wait_for

pytestmark = pytest.mark.any_kernel
PROMPT = b"<prompt>"


class Shell:
    """An interactive shell, in which `box COMMAND` confines a command. It edits no lines, so the
    terminal's modes are those that its jobs leave."""

    def __init__(self, box):
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            os.chdir(SCRATCH)
            os.execvpe("dash", ["dash", "-i"], {**os.environ, "PS1": PROMPT.decode(), "box": box})
        self.seen = b""
        self.resize(31, 97)
        self.expect(PROMPT)

    def resize(self, rows, columns):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.terminal)

    def is_raw(self):
        return not self.modes()[3] & termios.ICANON

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def expect(self, pattern):
        """Returns what was shown up to the end of the match."""
        deadline = time.monotonic() + 90
        while not (found := re.search(pattern, self.seen)):
            assert select.select([self.terminal], [], [], deadline - time.monotonic())[0], self.seen
            self.seen += os.read(self.terminal, 65536)
        shown, self.seen = self.seen[:found.end()], self.seen[found.end():]
        return shown

    def begin(self, line):
        self.type(line + "\n")
        self.expect(b"\r\n")

    def output(self):
        return self.expect(PROMPT).removesuffix(PROMPT)

    def do(self, line):
        self.begin(line)
        return self.output()


@pytest.fixture(scope="module")
def started(state_dir):
    name = succeeds("start", "--user", "nobody").stdout.strip()
    yield name
    succeeds("kill", name)


# The two share all that these tests exercise but the monitor, and `exec` starts far sooner.
with_run_too = pytest.mark.parametrize("shell", ["run", "exec"], indirect=True)


@pytest.fixture
def shell(request, started):
    words = "run --user nobody" if getattr(request, "param", "") == "run" else f"exec {started}"
    made = Shell(f"{BINARY} {words} --fail-on-deny")
    modes = made.modes()
    yield made
    assert made.modes() == modes
    os.close(made.terminal)
    os.kill(made.pid, signal.SIGKILL)
    os.waitpid(made.pid, 0)


@with_run_too
def test_it_is_another_terminal_and_changes_stay_there(shell):
    own = shell.do("tty")
    shown = shell.do("$box sh -c 'tty; stty size; echo hi >/dev/tty; stty raw -echo rows 5; "
                     "printf \"a\\nb\\r\\n\"'; echo $?; stty size")
    name, rest = shown.split(b"\r\n", 1)
    assert name.startswith(b"/dev/pts/") and name + b"\r\n" != own
    assert rest == b"31 97\r\nhi\r\na\nb\r\n0\r\n31 97\r\n"


def test_without_a_terminal_among_its_streams_it_has_none(shell):
    shown = shell.do("$box sh -c 'echo x >/dev/tty' </dev/null 2>&1 | cat")
    assert b"No such device or address" in shown


def test_lines_passwords_and_the_end_of_input(shell):
    shell.begin("$box sh -c 'echo name; read a; stty -echo; echo word; read b; stty echo; "
                "echo $a $b; cat; echo end'")
    shell.expect(b"name\r\n")
    shell.type("Adx\x7fa\n")
    assert shell.expect(b"word\r\n") == b"Adx\b \ba\r\nword\r\n"
    shell.type("hidden\n")
    assert shell.expect(b"\r\n") == b"Ada hidden\r\n"
    shell.type("\x04")
    assert shell.output() == b"end\r\n"


def test_input_reaches_a_command_that_waits_in_select(shell):
    shell.begin("$box bash -c 'echo ready; read -t 80 a; echo got $a'")
    shell.expect(b"ready\r\n")
    shell.type("line\n")
    assert shell.output() == b"line\r\ngot line\r\n"


def test_stdin_may_be_a_pipe_while_keys_come_from_the_terminal(shell):
    shell.begin("echo piped | $box sh -c 'test ! -t 0 && test -t 1 && cat; read a </dev/tty; "
                "echo got $a'")
    shell.expect(b"piped\r\n")
    shell.type("typed\n")
    assert shell.output() == b"typed\r\ngot typed\r\n"


@with_run_too
@pytest.mark.parametrize("reads", [False, True], ids=["output only", "keyboard"])
def test_resize_suspend_and_interrupt(shell, reads):
    wait = "read line" if reads else "sleep 1 & wait"
    shell.begin(f"$box sh -c 'trap \"stty size\" WINCH; trap \"echo back\" CONT; "
                f"trap \"exit 42\" INT; echo ready; while :; do {wait}; done'")
    shell.expect(b"ready\r\n")
    wait_for(lambda: shell.is_raw() == reads)
    shell.resize(20, 60)
    shell.expect(b"20 60\r\n")
    shell.type("\x1a")
    assert b"Stopped" in shell.output() and not shell.is_raw()
    shell.begin("fg; echo status $?")
    shell.expect(b"back\r\n")
    wait_for(lambda: shell.is_raw() == reads)
    shell.type("\x03")
    assert shell.output().endswith(b"status 42\r\n")


def test_ctrl_c_also_ends_the_script_that_started_it(shell):
    shell.begin("sh -c '$box tail -fn+1 /etc/passwd; echo went on'")
    shell.expect(b"root:")
    shell.type("\x03")
    assert b"went on" not in shell.output()


def test_a_program_that_stops_itself_is_a_stopped_job_and_still_times_out(shell):
    assert b"Stopped" in shell.do("$box sh -c 'kill -STOP $$; echo resumed'")
    assert shell.do("fg").endswith(b"resumed\r\n")
    result = Path("/tmp", f"stopped-{next(serial)}.json")
    assert b"Stopped" in shell.do(f"$box --timeout 3s --result {result} sh -c 'kill -TSTP $$'")
    shell.expect(b"time limit of 3s")
    assert '"timeout"' in result.read_text()


def test_in_the_background_it_stops_for_input(shell):
    shell.do("$box sh -c 'read a; echo got $a' &")
    wait_for(lambda: b"Stopped (tty input)" in shell.do("jobs"), pause=0.5)
    shell.begin("fg")
    wait_for(shell.is_raw)
    shell.type("line\n")
    assert shell.output().endswith(b"line\r\ngot line\r\n")


def test_one_that_only_changed_its_modes_goes_on_in_the_background(shell):
    shell.begin("$box sh -c 'trap \"sleep 1; echo done; exit 0\" CONT; stty -echo; echo ready; "
                "while :; do sleep 1 & wait; done'")
    shell.expect(b"ready\r\n")
    shell.type("\x1a")
    assert b"Stopped" in shell.output()
    shell.begin("bg; wait %1; echo status $?")
    assert b"done\r\nstatus 0\r\n" in shell.output()


def test_an_interactive_shell_has_job_control(shell):
    shell.begin("$box --env 'PS1=<inner>' dash -i")
    shell.expect(b"<inner>")
    wait_for(shell.is_raw)
    shell.type("sh -c 'echo re\"\"ady; exec sleep 600'\n")
    shell.expect(b"ready\r\n")
    shell.type("\x1a")
    assert b"Stopped" in shell.expect(b"<inner>")
    shell.type("kill -9 %1; wait; exit 0\n")
    if b"stopped jobs" in shell.expect(b"stopped jobs|" + PROMPT):
        shell.type("exit 0\n")
        shell.output()
    assert shell.do("echo $?") == b"0\r\n"
