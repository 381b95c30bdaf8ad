"""Drives the real binary against the real kernel. It runs as root, inside a guest."""

import contextlib
import ctypes
import functools
import itertools
import json
import os
import pwd
import re
import select
import stat
import subprocess
import textwrap
import time
from pathlib import Path

HERE = Path(__file__).parent
BINARY = str(HERE.parents[1] / "build/bailiff")
PYTHON = ["/usr/bin/python3", "-IS"]
SCRATCH = Path("/scratch")
# Each test's tree lies here, so that one sandbox can serve many tests.
TREES = SCRATCH / "trees"
USERS = ["root", "nobody"]
ARM = os.uname().machine == "aarch64"
# No policy allows it and it cannot be made, so a try leaves one event and nothing else.
MARKS = "/sys/fs/mark-"
MARK_KEY = re.compile(rf'"target": ?"{MARKS}(\d+)"'.encode())
SANDBOX_KEY = re.compile(rb'"sandbox": ?"([^"]*)"')

# Without the module the hooks use fmod_ret, and only programs that a policy pins are hashed.
HAS_LSM = "lsm=" not in Path("/proc/cmdline").read_text()

serial = itertools.count(1)

# Nearly each test has a policy of its own, whose probe would add a quarter to its launch. The
# option --probe-all empties this.
UNPROBED = ["--no-probe"]


def bailiff(*args, prefix=(), probing=False, **options):
    if args[:1] in [("run",), ("start",)] and not probing:
        args = args[0], *UNPROBED, *args[1:]
    options = {"capture_output": True, "text": True, "timeout": 180, "cwd": SCRATCH, **options}
    return subprocess.run([*prefix, BINARY, *map(str, args)], **options)


def events(sandbox=None, *flags):
    done = bailiff("events", "--format", "json", *flags, *(["--sandbox", sandbox] * bool(sandbox)))
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def denials(records, quiet=False):
    """Those that count against a workload or, with `quiet`, the expected ones."""
    return [record for record in records if record.get("verdict") in ("denied", "would-deny")
            and record.get("quiet", False) == quiet]


def wait_for(condition, seconds=60, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value


def write_policy(policy):
    """`policy` is a dict, which extends `base` unless it says otherwise."""
    path = SCRATCH / f"policy-{next(serial)}.yaml"
    path.write_text(json.dumps({"version": 1, "extends": "base", **policy}, default=str))
    return path


def run(policy, *command, flags=(), **options):
    """One sandbox for one command. The result also has the sandbox's `name`."""
    name = f"run-{next(serial)}"
    chosen = ["-p", write_policy(policy)] if policy is not None else []
    done = bailiff("run", *chosen, "--name", name, *flags, "--", *command, **options)
    done.name = name
    return done


def snapshot(top):
    """All that a change to anything at or beneath `top` would alter."""
    state = {}
    for path in [Path(top), *Path(top).rglob("*")]:
        info = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(info.st_mode) else None
        state[path] = (info.st_ino, info.st_mode, info.st_uid, info.st_gid, info.st_nlink,
                       info.st_mtime_ns, info.st_ctime_ns, content)
    return state


def give(top, user):
    entry = pwd.getpwnam(user)
    for path in [Path(top), *Path(top).rglob("*")]:
        os.lchown(path, entry.pw_uid, entry.pw_gid)


@functools.cache
def syscall_number(name):
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name.encode())
    assert number >= 0, f"this architecture has no {name}"
    return number


def children_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def numbers_of(pid):
    """A process's number in each of its PID namespaces, from the host's down."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        status = Path(f"/proc/{pid}/status").read_text()
        return [int(number) for number in re.search(r"^NSpid:(.*)", status, re.M)[1].split()]
    return [pid]


def first_process(pid):
    """The nearest descendant that is process 1 of a PID namespace, or None."""
    found = [pid]
    for each in found:
        if numbers_of(each)[1:] == [1]:
            return each
        found += children_of(each)
    return None


class Follower:
    """One `events --follow` for a log, since each start of a program costs a guest dearly."""

    started = {}

    @classmethod
    def of(cls, state_dir):
        if state_dir not in cls.started:
            cls.started[state_dir] = cls(state_dir)
        return cls.started[state_dir]

    @classmethod
    def close_all(cls):
        while cls.started:
            with cls.started.popitem()[1].process as process:
                process.kill()

    def __init__(self, state_dir):
        self.process = subprocess.Popen(
            [BINARY, "events", "--follow", "--json", "--state-dir", state_dir],
            stdout=subprocess.PIPE, bufsize=0)
        self.partial, self.open, self.marked = b"", {}, {}

    def read(self):
        assert select.select([self.process.stdout], [], [], 120)[0], "gave up waiting"
        data = self.process.stdout.read(1 << 20)
        assert data, "events --follow has ended"
        *lines, self.partial = (self.partial + data).split(b"\n")
        for line in lines:
            name = found[1].decode() if (found := SANDBOX_KEY.search(line)) else None
            if mark := MARK_KEY.search(line):
                self.marked.setdefault((name, int(mark[1])), self.open.pop(name, []))
            elif name and name.startswith("box-"):
                self.open.setdefault(name, []).append(line)

    def before_mark(self, name, number):
        while (name, number) not in self.marked:
            self.read()
        return [json.loads(line) for line in self.marked[name, number]]


class Outcome:
    def __init__(self, worker, answer, number):
        assert "crash" not in answer, answer["crash"]
        self.worker, self.number = worker, number
        self.errno, self.result = answer["errno"], answer["result"]
        self.pid = worker.on_host(answer["pid"])

    @functools.cached_property
    def events(self):
        """All of the sandbox's, from this operation's start to its end."""
        return Follower.of(self.worker.state_dir).before_mark(self.worker.name, self.number)

    @property
    def denials(self):
        return denials(self.events)


class Worker:
    """A worker.py that runs as `user`: under `policy`, or with no sandbox if that is None.

    `prefix` starts bailiff, and `parent` starts the worker.
    """

    policy = None

    def __init__(self, policy, user="root", flags=(), prefix=(), parent=(), cwd=SCRATCH, **options):
        self.user, self.name, self.number = user, f"box-{next(serial)}", 0
        self.state_dir = os.environ["BAILIFF_STATE_DIR"]
        command = [*parent, *PYTHON, "-c", (HERE / "worker.py").read_text()]
        if policy is None:
            entry = pwd.getpwnam(user)
            options.update(user=entry.pw_uid, group=entry.pw_gid, extra_groups=[])
        else:
            self.policy = write_policy(policy)
            command = [BINARY, "run", *UNPROBED, "-p", self.policy, "--name", self.name,
                       "--user", user, *flags, "--", *command]
        self.process = subprocess.Popen([*prefix, *command], cwd=cwd, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.do("pass")

    @functools.cached_property
    def first(self):
        """Process 1 of its sandbox. This and `pid` are the host's numbers, as in events."""
        return first_process(self.process.pid) if self.policy else None

    @functools.cached_property
    def pid(self):
        return children_of(self.first)[0] if self.first else self.process.pid

    def on_host(self, pid):
        """The host's number for a child of the worker's, or an orphan that it has adopted."""
        if not self.first:
            return pid
        return next((child for child in reversed(children_of(self.pid))
                     if numbers_of(child)[1:2] == [pid]), None)

    def do(self, code, seconds=30, **values):
        """Runs `code`, with `values` and any SYS_name as variables; worker.py has the others."""
        self.begin(code, seconds, **values)
        return self.end()

    def begin(self, code, seconds=30, **values):
        self.number += 1
        for name in re.findall(r"\bSYS_([a-z]\w*)", f"{code} {values}"):
            values[f"SYS_{name}"] = syscall_number(name)
        request = {"code": textwrap.dedent(code), "values": values, "seconds": seconds,
                   "mark": f"{MARKS}{self.number}"}
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)

    def end(self):
        line = self.process.stdout.readline()
        assert line, f"the worker ended with status {self.process.wait()}"
        return Outcome(self, json.loads(line), self.number)

    def close(self):
        self.process.stdin.close()
        status = self.process.wait(timeout=120)
        self.process.stdout.close()
        return status


def matches(record, expected):
    return all(record.get(key) == (str(value) if isinstance(value, Path) else value)
               for key, value in expected.items())


def assert_denied(box, bare, code, errno, event, untouched, **values):
    """`code` fails with `errno` in `box`, changes nothing, is logged, and works in `bare`.

    `event` holds keys of its one denial; give `quiet=True` there for an expected one. `untouched`
    is a directory, or a function that returns the state of the target.
    """
    look = untouched if callable(untouched) else functools.partial(snapshot, untouched)
    before = look()
    outcome = box.do(code, **values)
    assert outcome.errno == errno, os.strerror(outcome.errno)
    assert look() == before
    if event.get("quiet"):
        assert not outcome.denials
        assert any(matches(record, event) for record in denials(outcome.events, quiet=True)), \
            outcome.events
    else:
        assert len(outcome.denials) == 1, outcome.denials
        assert matches(outcome.denials[0], {"verdict": "denied", **event}), outcome.denials[0]
    control = bare.do(code, **values)
    assert control.errno == 0, f"without a policy: {os.strerror(control.errno)}"
    return outcome


def assert_works(box, code, **values):
    outcome = box.do(code, **values)
    assert (outcome.errno, outcome.denials) == (0, [])
    return outcome
