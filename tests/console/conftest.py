"""The console in Chromium. `make test-console` runs these, and has a guest make their log."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "cli"))
pytest.register_assert_rewrite("browser")

from browser import Browser  # noqa: E402
from consoles import Console, Replay  # noqa: E402


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium):
    """In every test, a script's error or a breach of the content security policy is a failure."""
    chromium.emulate()
    chromium.complaints()
    yield chromium
    complaints = chromium.complaints()
    chromium.driver.get("about:blank")
    assert complaints == []


@pytest.fixture(scope="session")
def whole(tmp_path_factory):
    """A console on the whole log of real runs."""
    top = tmp_path_factory.mktemp("whole")
    log = Replay(top / "state")
    log.play()
    console = Console(top, log.state)
    yield console
    console.stop()
    log.close()


@pytest.fixture
def replay(tmp_path):
    log = Replay(tmp_path / "state")
    yield log
    log.close()


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*states):
        started.append(Console(tmp_path, *states))
        return started[-1]

    yield start
    for console in started:
        console.stop()
