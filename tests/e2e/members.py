"""Users of the group `bailiff`, and the launcher's protocol for one who skips the command."""

import grp
import json
import os
import re
import shutil
import socket
import struct
import subprocess
from pathlib import Path

from harness import BINARY
from trees import disk_tree

PROGRAM = Path("/opt/members/bin/bailiff")
LAUNCHER = Path("/opt/members/libexec/bailiff/bailiff-launcher")


def install():
    """Installs the programs as a package would, and returns the group's id."""
    subprocess.run(["groupadd", "-f", "bailiff"], check=True)
    gid = grp.getgrnam("bailiff").gr_gid
    for source, path in [(BINARY, PROGRAM), (BINARY + "-launcher", LAUNCHER),
                         (BINARY + "-console", LAUNCHER.with_name("bailiff-console")),
                         (BINARY + "-diff", LAUNCHER.with_name("bailiff-diff"))]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.copyfile(source, path)
        path.chmod(0o755)
    os.chown(LAUNCHER, 0, gid)
    LAUNCHER.chmod(0o4750)
    return gid


class Member:
    def __init__(self, uid, groups):
        self.ids = {"user": uid, "group": uid, "extra_groups": groups}
        self.uid, self.work = uid, disk_tree()
        self.work.mkdir(parents=True)
        os.chown(self.work, uid, uid)

    def options(self, **variables):
        return {"cwd": self.work, "text": True, **self.ids, "env": {
            **os.environ, "HOME": "/nonexistent", "PATH": f"{PROGRAM.parent}:/usr/bin:/bin",
            **variables}}

    def __call__(self, *args, env=None, **options):
        return subprocess.run([PROGRAM, *map(str, args)], capture_output=True, timeout=300,
                              **{**self.options(**env or {}), **options})

    def succeeds(self, *args, **options):
        done = self(*args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, files):
        for name, text in files.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_text(text)
        for path in self.work.rglob("*"):
            os.lchown(path, self.uid, self.uid)

    def layers(self):
        return {row["sandbox"]: row["layer"] for row in
                json.loads(self.succeeds("ps", "--layers", "--json")) if "layer" in row}


# The numbers of schemas/control.proto.
HELLO, CREATE, START, CLAIM, RELOAD, DETACH, DESCRIBE, PROBE = 1, 3, 4, 5, 11, 12, 13, 30
COMMAND, LAUNCH, JOIN, READ, HOME, JOB, JOB_STATUS, RECORD_APPLY = 40, 50, 51, 52, 53, 55, 56, 60
TRUST = 70


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """One field of a protobuf message, whose value is a number, text, a path or bytes."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(os.fsencode(value))) + os.fsencode(value)


def raw_start():
    """A StartRequest that has each part, with nothing in it."""
    header = (Path(__file__).parents[2] / "bpf/include/abi.h").read_text()
    size = int(re.search(r"sizeof\(struct sandbox\) == (\d+)", header)[1])
    return field(1, b"") + field(9, b"") + field(3, bytes(size))


def raw_policy(fields=b"", rules=b"", limit_values=bytes(6), **stored):
    """A MemberPolicy with these further fields, which expects these further keys on record."""
    text = json.dumps({"audit": {"files": "first"}, "mode": "enforce", "version": 1, **stored},
                      separators=(",", ":"), sort_keys=True)
    return field(1, text) + field(6, rules) + field(17, limit_values) + fields


class Connection:
    """A launcher, spoken to by a member who has not kept to the command's checks."""

    def __init__(self, member, program=LAUNCHER):
        os.seteuid(member.uid)
        self.socket, theirs = socket.socketpair()
        os.seteuid(0)
        with theirs:
            self.process = subprocess.Popen([program], stdin=theirs, cwd=member.work, **member.ids)
        self.greeting = self.ask(HELLO)

    def ask(self, kind, body=b""):
        message = field(kind, body)
        self.socket.sendall(struct.pack(">I", len(message)) + message)
        size, = struct.unpack(">I", self.socket.recv(4, socket.MSG_WAITALL))
        return self.socket.recv(size, socket.MSG_WAITALL) if size else b""

    def descriptor(self):
        return open(socket.recv_fds(self.socket, 1, 1)[1][0], "rb", buffering=0)

    def launch(self, body):
        """Gives why the launch fails, whether the launcher or the first process refuses."""
        self.ask(CREATE)
        answer = self.ask(LAUNCH, body)
        if answer[:1] == field(1, b"")[:1]:
            return answer
        with self.descriptor() as link:
            return link.read(4096)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.socket.close()
        assert self.process.wait(60) == 0
