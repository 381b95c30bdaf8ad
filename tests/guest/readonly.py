"""Executes its arguments in a mount namespace where every mount is read-only.

The guest's root user could remount its share writable, so the host has to refuse writes itself.
This file runs as a script, perhaps under sudo, and imports nothing from the package.
"""

import ctypes
import os
import struct
import sys

CLONE_NEWNS = 0x20000
SYS_MOUNT_SETATTR = 442
AT_FDCWD = -100
AT_RECURSIVE = 0x8000
MOUNT_ATTR_RDONLY = 1
MS_PRIVATE = 1 << 18


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, MS_PRIVATE, 0)
    if libc.unshare(CLONE_NEWNS) != 0 or libc.syscall(
        SYS_MOUNT_SETATTR, AT_FDCWD, b"/", AT_RECURSIVE, attributes,
        ctypes.c_size_t(len(attributes)),
    ) != 0:
        # Usual in a container. Standard output is the launcher's standard error.
        reason = os.strerror(ctypes.get_errno())
        print(f"guest: no mount namespace ({reason}), so only the guest's own mount "
              "keeps the host's files read-only", flush=True)
    os.execv(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
