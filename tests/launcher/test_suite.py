"""`suite`, with real guests."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp

import pytest

from tests.guest.host import CHECKOUT

from .support import launcher

PASSES = "def test_passes():\n    assert True\n"
SKIPS = "import pytest\ndef test_skips():\n    pytest.skip('no reason')\n"


@pytest.fixture
def folder() -> Iterator[Path]:
    """In the checkout, since the guest has a /tmp of its own."""
    (CHECKOUT / "build").mkdir(exist_ok=True)
    path = Path(mkdtemp(prefix="launcher-", dir=CHECKOUT / "build"))
    yield path
    shutil.rmtree(path)


@pytest.mark.parametrize(
    "source, silence, cause, total",
    [
        pytest.param(PASSES, 300, None, "1 passed, 0 failed", id="passes"),
        pytest.param("", 300, "no test ran", "0 passed, 1 failed", id="empty"),
        pytest.param(PASSES + SKIPS, 300, "tests were skipped", "1 passed, 1 failed", id="skips"),
        pytest.param(PASSES, 0.5, "no output for 0.5 s", "0 passed, 1 failed", id="silent"),
    ],
)
def test_outcome(folder: Path, source: str, silence: float, cause: str | None, total: str) -> None:
    (folder / "test_sample.py").write_text(source)
    done = launcher(
        "suite", "--kernel", "6.1", "--silence", str(silence), "--results", folder, "--", folder
    )
    output = done.stdout.decode()
    assert done.returncode == (1 if cause else 0), output
    assert "[e2e-6.1] " in output
    if cause:
        assert cause in output
        assert cause in (folder / "e2e-6.1.xml").read_text()
    assert launcher("tally", folder).stdout.decode().splitlines()[-1] == total
