"""Serves the host's root, read-only, to one guest."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .host import GuestError, fd_path, find_program, output_of, say

EXIT_SECONDS = 5
_PASSWORD_PROMPT = threading.Lock()


def _as_root() -> list[str]:
    if os.geteuid() == 0:
        return []
    sudo = shutil.which("sudo")
    if sudo is None:
        raise GuestError("virtiofsd needs root and there is no sudo here; run this as root")
    # The daemon runs in the background, where it cannot ask for a password.
    with _PASSWORD_PROMPT:
        say("running virtiofsd through sudo, as it needs root to share the root filesystem")
        if subprocess.run([sudo, "true"]).returncode != 0:
            raise GuestError("virtiofsd needs root and sudo refused; run this as root")
    return [sudo, "--non-interactive"]


def _daemon_command() -> list[str]:
    daemon = find_program("virtiofsd", "/usr/libexec:/usr/lib/qemu")
    # Caching everything keeps Python quick to start. The default sandbox cannot pivot into "/".
    if "FUSE" in output_of(daemon, "--version"):
        options = ["-o", "source=/,cache=always,sandbox=chroot,log_level=warn"]
    else:
        # Overlayfs cannot cross a submount, so all of the host's must look like one filesystem.
        options = [
            "--shared-dir=/", "--cache=always", "--sandbox=none", "--log-level=warn",
            "--no-announce-submounts", "--inode-file-handles=never", "--readonly",
        ]
    # The socket travels as standard input, since sudo closes higher descriptors.
    return [daemon, "--fd=0", *options]


def _connect(listener: socket.socket, client: socket.socket) -> None:
    with tempfile.TemporaryDirectory(prefix="bailiff-guest-") as folder:
        # Through a descriptor, as a long TMPDIR would overflow a socket address.
        fd = os.open(folder, os.O_PATH)
        try:
            listener.bind(f"{fd_path(fd)}/socket")
            listener.listen()
            client.connect(f"{fd_path(fd)}/socket")
        finally:
            os.close(fd)


@contextlib.contextmanager
def share_root(log: IO[bytes]) -> Iterator[socket.socket]:
    """Yields the connection for QEMU.

    The daemon exits when its one connection closes, so it cannot outlive even a killed launcher.
    """
    wrapper = [sys.executable, "-IS", str(Path(__file__).with_name("readonly.py"))]
    command = [*_as_root(), *wrapper, *_daemon_command()]
    with socket.socket(socket.AF_UNIX) as client, tempfile.TemporaryFile() as errors:
        with socket.socket(socket.AF_UNIX) as listener:
            _connect(listener, client)
            daemon = subprocess.Popen(
                command, stdin=listener.fileno(), stdout=sys.stderr, stderr=errors, process_group=0
            )
        try:
            yield client
        finally:
            client.close()
            try:
                daemon.wait(EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                # sudo passes SIGTERM on, which it could not do with SIGKILL.
                daemon.terminate()
                daemon.wait()
            # Even a clean exit complains of the closed connection, which would mislead.
            if daemon.returncode != 0:
                errors.seek(0)
                log.write(errors.read() + f"virtiofsd exited with {daemon.returncode}\n".encode())
