import json
import os
import resource

import pytest

pytest.register_assert_rewrite("harness")

from harness import SCRATCH, TREES, UNPROBED, USERS, Follower, Worker, give, serial  # noqa: E402

# Every kernel's share has these files' tests, but for those of an ordinary user.
CORE = {"test_files.py", "test_file_case.py", "test_egress.py", "test_verifier.py"}


def pytest_addoption(parser):
    parser.addoption("--share", metavar="K/N", help="run the Kth of every N test files, from 0")
    parser.addoption("--probe-all", action="store_true", help="give no launch --no-probe")


def pytest_configure(config):
    if config.getoption("probe_all", False):
        UNPROBED.clear()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if share := config.getoption("share", None):
        index, count = map(int, share.split("/"))
        mine = sorted({item.path.name for item in items})[index::count]
        items[:] = [item for item in items if item.path.name in mine or
                    (item.path.name in CORE and "nobody" not in item.name)]


def pytest_sessionstart(session):
    if "BAILIFF_GUEST" not in os.environ and not session.config.option.collectonly:
        pytest.exit("these tests load BPF, so they run only in a guest: make test-guest", 2)
    # The tests' servers keep every connection, to count them.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@pytest.fixture(scope="module", autouse=True)
def state_dir():
    """A log for each module keeps each short to read."""
    os.environ["BAILIFF_STATE_DIR"] = str(SCRATCH / f"state-{next(serial)}")
    yield os.environ["BAILIFF_STATE_DIR"]
    Follower.close_all()


@pytest.fixture(scope="module")
def workers(state_dir):
    """Gives a Worker. Those with equal arguments are one, since a start costs seconds."""
    started = {}

    def get(policy, user="root", **options):
        key = json.dumps([policy, user, options], default=str)
        if key not in started:
            started[key] = Worker(policy, user, **options)
        return started[key]

    yield get
    assert [worker.close() for worker in started.values()] == [0] * len(started)


@pytest.fixture(params=USERS)
def user(request):
    return request.param


@pytest.fixture
def bare(workers, user):
    """The control: the same user, with no sandbox."""
    return workers(None, user)


@pytest.fixture
def tree(user):
    """The user's own rw, rw2, ro and no, each with `file` and `dir/file`."""
    top = TREES / str(next(serial))
    for part in ("rw", "rw2", "ro", "no"):
        (top / part / "dir").mkdir(parents=True)
        (top / part / "file").write_text(part)
        (top / part / "dir/file").write_text(part)
    give(top, user)
    return top
