"""What the tests of files and programs share: trees to work on, and every kind of operation.

Reading the log costs far more than an operation, so most tests run a table of them at once.
"""

import contextlib
import ctypes
import os
import pwd
import shutil
import struct
import textwrap
from errno import EACCES
from pathlib import Path
from typing import NamedTuple, Optional

from harness import BINARY, SCRATCH, TREES, assert_denied, serial, snapshot

# ext4, since tmpfs takes a user's extended attributes only from Linux 6.6.
DISK_TREES = Path("/disk/trees")
PROGRAMS = SCRATCH / "file-programs"
MS_BIND, MS_SHARED, MNT_DETACH = 1 << 12, 1 << 20, 2

# user::rw-, user:1:r--, group::r--, mask::r--, other::r--
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 1, 4, 4, -1, 16, 4, -1, 32, 4, -1)

libc = ctypes.CDLL(None, use_errno=True)


class Operation(NamedTuple):
    """Code that acts in a directory, and its event. Names are relative to that directory."""

    code: str
    action: str
    target: str = "file"
    destination: Optional[str] = None
    rule: str = "default"
    more: dict = {}  # other keys of the event, or a target that is no path

    def event(self, folder):
        return {"action": self.action, "target": os.path.join(folder, self.target),
                "destination": self.destination and os.path.join(folder, self.destination),
                "rule": self.rule, **self.more}


FD = "os.open('file', os.O_RDONLY)"

# These act in a directory that furnish() filled.
READS = {
    "read": Operation("open('file')", "read"),
    "list": Operation("os.listdir('dir')", "list", "dir"),
    "watch-file": Operation("checked(libc.inotify_add_watch(libc.inotify_init(), b'file', 2))",
                            "watch"),
    "watch-directory": Operation("checked(libc.inotify_add_watch(libc.inotify_init(), b'dir', 2))",
                                 "watch", "dir"),
}

CHANGES = {
    "write": Operation("os.open('file', os.O_WRONLY)", "write"),
    "append": Operation("os.write(os.open('file', os.O_RDWR | os.O_APPEND), b'+')", "write"),
    "access-mode-3": Operation("os.open('file', 3)", "write"),
    "create": Operation("open('new', 'x')", "create", "new"),
    "mkdir": Operation("os.mkdir('new')", "create", "new"),
    "mkfifo": Operation("os.mkfifo('new')", "create", "new"),
    "socket": Operation("socket.socket(socket.AF_UNIX).bind('new')", "create", "new"),
    "symlink": Operation("os.symlink('file', 'new')", "create", "new"),
    "link": Operation("os.link('file', 'new')", "link", "file", "new"),
    "unlink": Operation("os.unlink('file')", "remove"),
    "rmdir": Operation("os.rmdir('dir')", "remove", "dir"),
    "rename": Operation("os.rename('file', 'new')", "rename", "file", "new"),
    "truncate": Operation("os.truncate('file', 0)", "truncate"),
    "O_TRUNC": Operation("os.open('file', os.O_RDONLY | os.O_TRUNC)", "truncate"),
    "chmod": Operation("os.chmod('file', 0o600)", "chmod"),
    "fchmod": Operation(f"os.chmod({FD}, 0o600)", "chmod"),
    "chown": Operation("os.chown('file', os.getuid(), os.getgid())", "chown"),
    "fchown": Operation(f"os.chown({FD}, os.getuid(), os.getgid())", "chown"),
    "touch": Operation("os.utime('dir')", "times", "dir"),
    "utimes": Operation("os.utime('file', (1, 1))", "times"),
    "futimes": Operation(f"os.utime({FD}, (1, 1))", "times"),
    "setxattr": Operation("os.setxattr('file', 'user.new', b'1')", "xattr"),
    "fsetxattr": Operation(f"os.setxattr({FD}, 'user.new', b'1')", "xattr"),
    "removexattr": Operation("os.removexattr('file', 'user.old')", "xattr"),
    "fremovexattr": Operation(f"os.removexattr({FD}, 'user.old')", "xattr"),
    "set-acl": Operation(f"os.setxattr('dir', 'system.posix_acl_default', {ACL})", "xattr", "dir"),
    "fset-acl": Operation(f"os.setxattr({FD}, 'system.posix_acl_access', {ACL})", "xattr"),
    "remove-acl": Operation("os.removexattr('file', 'system.posix_acl_access')", "xattr"),
    # Both set "no dump". The first must keep ext4's flag for extents.
    "FS_IOC_SETFLAGS": Operation(f"fcntl.ioctl({FD}, 0x40086602, struct.pack('l', 0x80040))",
                                 "flags"),
    "FS_IOC_FSSETXATTR": Operation(f"fcntl.ioctl({FD}, 0x401c5820, struct.pack('I24x', 0x80))",
                                   "flags"),
}

# Makes code of a file that is open as `fd`.
PROTECT = """
libc.mmap.restype = ctypes.c_void_p
address = libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, fd, 0)
checked(libc.mprotect(ctypes.c_void_p(address), 1, mmap.PROT_READ | mmap.PROT_EXEC))
"""


def in_trees(*names, top=TREES):
    return [f"{top}/*/{name}" for name in names]


def plant(folder, user, entries):
    """Makes `folder`. An entry is a file's bytes, a link's text, or None for a directory."""
    owner = pwd.getpwnam(user)[2:4]
    os.makedirs(folder, exist_ok=True)
    os.chown(folder, *owner)
    for name, content in entries.items():
        path = f"{folder}/{name}"
        if content is None:
            os.mkdir(path)
        elif isinstance(content, str):
            os.symlink(content, path)
        else:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o755)
            os.write(descriptor, content)
            os.close(descriptor)
        os.lchown(path, *owner)
    return folder


def furnish(folder, user):
    """`folder` must be on the disk."""
    plant(folder, user, {"file": b"1", "dir": None})
    os.setxattr(f"{folder}/file", "user.old", b"1")
    os.setxattr(f"{folder}/file", "system.posix_acl_access", ACL)
    return folder


def furnish_each(top, operations, user):
    """A directory for each operation, since most of them spoil it for the next."""
    return {name: furnish(f"{top}/{name}", user) for name in operations}


def new_tree(top=TREES):
    return top / str(next(serial))


def disk_tree():
    return new_tree(DISK_TREES)


def install_programs():
    """Puts the tests' own where any user and any sandbox can see them."""
    if not PROGRAMS.exists():
        PROGRAMS.mkdir()
        for path in (Path(BINARY).parent / "e2e").glob("file_*"):
            shutil.copy(path, PROGRAMS)


def mount(source, target, kind="", flags=0, options=""):
    words = [os.fsencode(word) for word in (source, target, kind)]
    assert libc.mount(*words, flags, options.encode()) == 0, os.strerror(ctypes.get_errno())


def mount_overlay(layers, target):
    """`layers` holds `lower` and `upper`."""
    names = "lower", "upper", "work"
    for folder in target, *(layers / name for name in names):
        folder.mkdir(parents=True, exist_ok=True)
    mount("overlay", target, "overlay",
          options=",".join(f"{name}dir={layers}/{name}" for name in names))


@contextlib.contextmanager
def disk_trees_shared():
    """So that running sandboxes see what a test mounts."""
    DISK_TREES.mkdir(exist_ok=True)
    mount(DISK_TREES, DISK_TREES, flags=MS_BIND)
    mount("", DISK_TREES, flags=MS_SHARED)
    yield
    unmount(DISK_TREES)


def unmount(target):
    assert libc.umount2(os.fsencode(target), MNT_DETACH) == 0, os.strerror(ctypes.get_errno())


def within(folder, code):
    return f"os.chdir({str(folder)!r})\n{textwrap.dedent(code)}"


def start(*command):
    return f"subprocess.run({list(map(str, command))}, check=True, env={{}})"


def by_program(name, *words):
    """Code that fails with the errno that one of the tests' programs exits with."""
    return (f"if status := subprocess.call({[f'{PROGRAMS}/{name}', *words]}, env={{}}):\n"
            "    raise OSError(status, '')\n")


def assert_refused(box, bare, folder, *operation, errno=EACCES, untouched=None, **keys):
    """assert_denied() for the fields of one Operation."""
    operation = Operation(*operation, **keys)
    return assert_denied(box, bare, within(folder, operation.code), errno, operation.event(folder),
                         untouched or folder)


def assert_succeeds(box, folder, code):
    """Leaves the log unread."""
    outcome = box.do(within(folder, code))
    assert outcome.errno == 0, (os.strerror(outcome.errno), outcome.denials)
    return outcome


EACH = """
result = {}
for name, code in codes.items():
    os.chdir(folders[name])
    try:
        exec(code, dict(globals()))
        result[name] = 0
    except OSError as error:
        result[name] = error.errno
"""


def assert_each_ends(worker, folders, operations, errno, entering=""):
    """Runs each operation in its own one of `folders`, after the code `entering`."""
    codes = {name: operation.code for name, operation in operations.items()}
    outcome = worker.do(entering + EACH, seconds=120, folders=folders, codes=codes)
    assert outcome.errno == 0, os.strerror(outcome.errno)
    assert outcome.result == dict.fromkeys(operations, errno), outcome.result
    return outcome


def assert_each_logged(records, folders, operations, **keys):
    """There is one record for each operation, in order, and it has `keys` too."""
    for record, (name, operation) in zip(records, operations.items()):
        expected = {**operation.event(folders[name]), **keys}
        found = {key: record.get(key) for key in expected}
        assert found == expected, f"{name}: {found} is not {expected}"
    assert len(records) == len(operations), records[len(operations):]


def assert_each_refused(box, bare, make, operations, errno=EACCES, **keys):
    """assert_denied() for a table. `make` returns a directory to act in, afresh if it must."""
    folder = make()
    folders, before = dict.fromkeys(operations, folder), snapshot(folder)
    outcome = assert_each_ends(box, folders, operations, errno)
    assert snapshot(folder) == before, "a denied operation changed something"
    assert_each_logged(outcome.denials, folders, operations, verdict="denied", **keys)
    assert_each_ends(bare, {name: make() for name in operations}, operations, 0)
    return outcome
