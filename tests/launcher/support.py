"""Runs the launcher as its users do."""

import subprocess
import sys
from pathlib import Path

from tests.guest.host import CHECKOUT

LAUNCHER = [sys.executable, "-m", "tests.guest"]


def launcher(*arguments: str | Path, cwd: Path = CHECKOUT) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        ["env", f"PYTHONPATH={CHECKOUT}", *LAUNCHER, *arguments], cwd=cwd, capture_output=True
    )
