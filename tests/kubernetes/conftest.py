import os
import subprocess

import pytest

pytest.register_assert_rewrite("cluster", "machine", "pods")


def pytest_sessionstart(session):
    if "BAILIFF_GUEST" not in os.environ:
        pytest.exit("these tests run only in a guest: make test-kubernetes", 2)
    os.environ["PATH"] += ":/usr/local/bin"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows a failure at once, with the journal of the moment, since a run takes many minutes."""
    report = (yield).get_result()
    if report.failed:
        journal = subprocess.getoutput(
            "journalctl -n 15 -o cat -u 'bailiff*' | cut -c-400")
        item.config.get_terminal_writer().line(f"\n{report.longreprtext}\n{journal}")
