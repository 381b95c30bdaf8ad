"""What the tests of workspaces share: a project, work on it of every kind, and ways to compare."""

import json
import os
import pwd
import stat
import subprocess

from harness import bailiff, give, run

ODD = [b"sp ace", b'quo"te', b"back\\slash", b"new\nline", b"tab\t", b"\x1b[2J", b"\xff\xfe",
       "café‮".encode(), b"-dash"]

BEFORE = {
    "edit": b"one\ntwo\nthree\n", "gone": b"gone\n", "mode": b"#!/bin/sh\n", "same": b"same\n",
    "to-dir": b"file\n", "to-link": b"file\n", "blob": b"\0\1\2" * 999, "emptied": b"\0x",
    "no-newline": b"a\r\nb", "to-file/inner": b"inner\n", "moved/a": b"a\n", "moved/sub/b": b"b\n",
    "moved/edit": b"old\n", "left/f": b"left\n", "right/f": b"right\n", "remade/old": b"old\n",
    "remade/same": b"same\n", "deep/er/still/f": b"f\n",
}

# A patch can hold all of this.
WORK = f"""
import os, shutil
def put(path, data): open(path, 'wb').write(data)
put('edit', b'one\\n2\\nthree\\n'); put('new', b'new\\n'); put('empty', b''); os.remove('gone')
os.chmod('mode', 0o755); open('same', 'r+').close(); put('emptied', b'')
os.remove('to-dir'); os.mkdir('to-dir'); put('to-dir/f', b'f\\n')
os.remove('to-link'); os.symlink('edit', 'to-link')
shutil.rmtree('to-file'); put('to-file', b'now a file\\n')
put('blob', b'\\0\\1\\2' * 998 + bytes(range(256))); put('new-blob', b'\\0\\xff')
put('no-newline', b'a\\r\\nc\\x1b[2J')
os.rename('moved', 'deep/there'); put('deep/there/edit', b'new\\n'); os.rename('deep/er', 'deep/ER')
os.rename('left', 'x'); os.rename('right', 'left'); os.rename('x', 'right')
shutil.rmtree('remade'); os.mkdir('remade'); put('remade/same', b'same\\n')
for name in {ODD}: put(name, name)
"""


def project(top, user, files=BEFORE):
    top.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
    give(top, user)
    return top


def contents(top):
    """Each path's type, mode, owner and contents."""
    found = {}
    for path in top.rglob("*"):
        info = path.lstat()
        data = (os.readlink(path) if stat.S_ISLNK(info.st_mode) else
                path.read_bytes() if stat.S_ISREG(info.st_mode) else None)
        found[str(path.relative_to(top))] = (stat.filemode(info.st_mode), info.st_uid, data)
    return found


def texts(top):
    return {path: data for path, (_, _, data) in contents(top).items() if data is not None}


def as_user(user, *command, **options):
    entry = pwd.getpwnam(user)
    return subprocess.run(command, user=entry.pw_uid, group=entry.pw_gid, extra_groups=[],
                          check=True, **options)


def in_layer(top, *command, kind="keep", user="nobody", policy={}, flags=(), status=0):
    """A single word is a script for the shell."""
    done = run({"extends": "eval", **policy},
               *(["sh", "-ec", *command] if len(command) == 1 else command), cwd=top,
               flags=["--workspace", kind, "--user", user, *flags])
    assert done.returncode == status, done.stderr
    return done


def succeeds(*args, **options):
    done = bailiff(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def cut_short(name, fault, call="renameat2"):
    done = bailiff("apply", name, prefix=["strace", "-fo/dev/null", f"-etrace={call}",
                                          f"-einject={call}:{fault}"])
    assert done.returncode != 0, done.stderr


def changes(name):
    return {item["path"]: item for item in json.loads(succeeds("diff", name, "--json"))["changes"]}


def kept():
    return {row["sandbox"]: row["layer"] for row in json.loads(succeeds("ps", "--layers", "--json"))
            if "layer" in row}
