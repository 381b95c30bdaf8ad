"""For the tests of process isolation: what they aim at, and how they make many calls at once."""

import contextlib
import ctypes
import errno
import os
import pwd
import signal
import struct
from pathlib import Path

import pytest

from harness import denials, matches, serial

NAMES = ["user-namespaces", "namespaces", "mount", "chroot", "memfd-exec", "bpf", "perf", "modules",
         "devices", "keyrings", "case-insensitive"]
CLONE_NEWPID = 0x20000000
# It keeps the interpreter's lock during a call, so that a clone finds Python in one piece.
libc = ctypes.PyDLL(None, use_errno=True)

# For a costly test in which the kernel treats an ordinary user as it does root.
nobody_once = pytest.mark.parametrize("user", [
    "root", pytest.param("nobody", marks=pytest.mark.any_kernel)])

# Code for a worker. Python has no wrapper for these calls.
HELPERS = """
def clone3(flags, cgroup=0):
    arguments = struct.pack('11Q', flags, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0, cgroup)
    if not syscall(435, arguments, len(arguments)):
        libc._exit(0)
    os.wait()

def mount(source, target, kind=None, flags=0, options=None):
    syscall(165, source, target, kind, flags, options)

def bpf(command, layout, *fields):
    return syscall(321, command, ctypes.create_string_buffer(struct.pack(layout, *fields), 72), 72)

def call32(number, argument=0):
    page = mmap.mmap(-1, 4096, prot=7)
    # push rbx; mov eax, edi; mov ebx, esi; int 0x80; pop rbx; ret
    page.write(bytes.fromhex('53 89f8 89f3 cd80 5b c3'))
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    value = ctypes.CFUNCTYPE(ctypes.c_int)(address)(number, argument)
    if value < 0:
        raise OSError(-value, 'refused')

def count_time(pid, cpu=-1, inherit=0):
    attributes = struct.pack('IIQ24xQ16x', 1, 64, 0, 0x60 | inherit << 1)
    return syscall(298, attributes, pid, cpu, -1, 0)
"""


def ids_of(user):
    entry = pwd.getpwnam(user)
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}


def fork_beside(pid):
    """Forks into the PID namespace of `pid`. The child has the same number there as on the host."""
    with open(f"/proc/{pid}/ns/pid") as theirs, open("/proc/self/ns/pid") as ours:
        assert libc.setns(theirs.fileno(), CLONE_NEWPID) == 0
        while True:
            numbers = (ctypes.c_int * 2)(*[20000 + next(serial) % 10000] * 2)
            arguments = struct.pack("10Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0,
                                    ctypes.addressof(numbers), 2)
            child = libc.syscall(435, arguments, ctypes.c_long(len(arguments)))
            if child >= 0 or ctypes.get_errno() != errno.EEXIST:
                break
        assert not child or libc.setns(ours.fileno(), CLONE_NEWPID) == 0
    assert child >= 0, os.strerror(ctypes.get_errno())
    return child


class Outsider:
    """A process in no sandbox. It blocks signals, so those that reach it show as pending.

    It shares the PID namespace of the process `beside`, if any. A workload there can then name it,
    as an attached one can name any process, and only the hooks stand in the way.
    """

    def __init__(self, user, beside=None):
        ids, (reader, self.writer), (answers, writer) = ids_of(user), os.pipe(), os.pipe()
        self.pid = fork_beside(beside) if beside else os.fork()
        if not self.pid:
            try:
                os.dup2(reader, 0)
                os.dup2(writer, 1)
                os.setsid()
                os.execvp("setpriv", ["setpriv", f"--reuid={ids['user']}", "--clear-groups",
                                      f"--regid={ids['group']}", "env", "--block-signal", "cat"])
            finally:
                os._exit(1)
        os.close(reader)
        os.close(writer)
        os.write(self.writer, b"x")
        with open(answers, "rb") as stream:
            assert stream.read(1) == b"x"

    def read(self, entry):
        return Path(f"/proc/{self.pid}/{entry}").read_text()

    def status(self, key):
        return self.read("status").split(f"\n{key}:")[1].split()[0]

    @property
    def signalled(self):
        return any(int(self.status(key), 16) for key in ("SigPnd", "ShdPnd"))

    @property
    def arguments_address(self):
        return int(self.read("stat").split()[47])

    def state(self):
        return (self.signalled, self.status("TracerPid"), os.sched_getaffinity(self.pid),
                os.sched_getscheduler(self.pid), os.getpriority(os.PRIO_PROCESS, self.pid),
                *map(self.read, ("cmdline", "limits", "oom_score_adj")))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.writer)


@contextlib.contextmanager
def setting(name, value):
    """A sysctl's value for a while, where the kernel has it."""
    path = Path("/proc/sys", name)
    with contextlib.ExitStack() as undo:
        if path.exists():
            undo.callback(path.write_text, path.read_text())
            path.write_text(str(value))
        yield


def try_each(box, steps, start=HELPERS, **values):
    """Runs `start` and the steps in one process. The result maps each step to its errno."""
    return box.do(start + """
result = {}
for step in steps:
    try:
        exec(step)
        result[step] = 0
    except OSError as error:
        result[step] = error.errno
""", steps=list(steps), **values)


EACH = HELPERS + """
result = []
for code in codes:
    child = os.fork()
    if not child:
        try:
            exec(code)
        except OSError as error:
            os._exit(error.errno)
        os._exit(0)
    ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    result.append([child, ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)])
"""


def do_each(box, codes, **values):
    """Runs each code in a child of its own. The outcome also has their `pids` and `errnos`."""
    outcome = box.do(EACH, seconds=120, codes=list(codes), **values)
    assert outcome.errno == 0, os.strerror(outcome.errno)
    outcome.pids = [box.on_host(pid) for pid, _ in outcome.result]
    outcome.errnos = [code for _, code in outcome.result]
    return outcome


def assert_each_denied(box, bare, cases, look, **values):
    """As assert_denied(), with one look at the log, which is the costly part, for all the cases.

    `cases` maps a name to its code, its errno, and the keys of its denial.
    """
    codes = [code for code, _, _ in cases.values()]
    before = look()
    outcome = do_each(box, codes, **values)
    assert dict(zip(cases, outcome.errnos)) == {name: case[1] for name, case in cases.items()}
    assert look() == before
    for (name, (_, _, event)), pid in zip(cases.items(), outcome.pids):
        own = [record for record in outcome.events if record.get("pid") == pid]
        quiet = event.get("quiet", False)
        assert sum(record["count"] for record in denials(own)) == (not quiet), (name, summary(own))
        assert any(matches(record, {"verdict": "denied", **event})
                   for record in denials(own, quiet)), (name, summary(own))
    assert dict(zip(cases, do_each(bare, codes, **values).errnos)) == dict.fromkeys(cases, 0)


def summary(records):
    return [(record["action"], record["target"], record["rule"]) for record in records]
