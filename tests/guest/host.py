"""Finds and runs the host's programs, and reports what goes wrong."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class GuestError(Exception):
    """The guest, or its launch, failed. A command's own failure is only an exit status."""


def say(message: str) -> None:
    print(f"guest: {message}", file=sys.stderr, flush=True)


def find_program(name: str, folders: str = SYSTEM_PATH) -> str:
    path = shutil.which(name, path=folders) or shutil.which(name)
    if path is None:
        raise GuestError(f"{name} is not installed; run scripts/packages.sh guest")
    return path


def output_of(
    name: str, *arguments: str | Path, cwd: Path | None = None, pass_fds: Sequence[int] = ()
) -> str:
    done = subprocess.run(
        [find_program(name), *arguments],
        cwd=cwd,
        env={**os.environ, "LC_ALL": "C"},
        pass_fds=pass_fds,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise GuestError(f"{name} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def fd_path(fd: int) -> str:
    """Names an inherited, unlinked file. Such a file cannot outlive its users."""
    return f"/proc/self/fd/{fd}"
