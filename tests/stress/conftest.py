import os

import pytest

pytest.register_assert_rewrite("floods")


def pytest_addoption(parser):
    parser.addoption("--live", type=int, help="how many sandboxes are alive at once")
    parser.addoption("--waves", type=int, help="how many times they are all made and ended")
    parser.addoption("--flood", type=int, help="how many denials a flood has")


def pytest_sessionstart(session):
    if "BAILIFF_GUEST" not in os.environ:
        pytest.exit("these tests load BPF, so they run only in a guest: make stress", 2)
    os.environ["BAILIFF_STATE_DIR"] = "/scratch/state"


@pytest.fixture
def size(request):
    return request.config.option
