"""Unpacks what the tests of monitoring need into a folder: python3 -m tests.guest.tools DIR.

Nothing is installed: Prometheus's package would start a server, and Debian 12 has no package of
OpenTelemetry's generated Python classes.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from .archive import Archive
from .host import GuestError, say
from .kernels import _cache

# Package: its suite, and the folder in it that is wanted.
PACKAGES = {
    "prometheus": ("bookworm", "usr/bin"),
    "python3-opentelemetry-proto": ("trixie", "usr/lib/python3/dist-packages"),
}


def fetch(package: str) -> Path:
    suite, folder = PACKAGES[package]
    cached = _cache().with_name(package)
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        say(f"downloading {package}")
        with tempfile.TemporaryDirectory(dir=cached.parent) as work:
            Archive(Path(work, "apt"), [suite]).unpack([package], Path(work, "unpacked"))
            # Another checkout may have been quicker.
            if not cached.exists():
                Path(work, "unpacked", folder).rename(cached)
    return cached


if __name__ == "__main__":
    try:
        for source in [fetch(name) for name in PACKAGES]:
            shutil.copytree(source, sys.argv[1], dirs_exist_ok=True)
    except GuestError as error:
        sys.exit(f"tools: {error}")
