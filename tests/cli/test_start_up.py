"""What every command pays before it begins."""

import subprocess

from conftest import BINARY


def test_the_costly_libraries_are_not_linked():
    linked = subprocess.check_output(["ldd", BINARY], text=True)
    assert "libc.so" in linked
    assert "libcrypto" not in linked, "forward the new function in agent/base/crypto.c"
    assert "libldns" not in linked, "list the new function in agent/workers/net/wire.c"
