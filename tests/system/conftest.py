import os
import subprocess

import pytest

pytest.register_assert_rewrite("machine")

from machine import SETTINGS, install_deb, sh  # noqa: E402


def pytest_sessionstart(session):
    if "BAILIFF_GUEST" not in os.environ:
        pytest.exit("these tests run only in a guest: make test-engines, or test-packages", 2)


@pytest.fixture(scope="session", autouse=True)
def booted():
    sh("until [ -S /run/systemd/private ]; do sleep 0.2; done; systemctl is-system-running --wait")


@pytest.fixture(scope="session")
def installed(booted):
    """The package, over settings of the host's own."""
    SETTINGS.parent.mkdir(exist_ok=True)
    SETTINGS.write_text("exporters: {journal: {type: journald, filter: {verdict: denied}}}\n"
                        "metrics: {listen: 9477}\ncontainers: {report_unconfined: true}\n")
    install_deb(os.environ["DEB"])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows a failure at once, with the journal of the moment, since a run takes minutes."""
    report = (yield).get_result()
    if report.failed:
        journal = subprocess.getoutput("journalctl -n 15 -o cat | cut -c-200")
        item.config.get_terminal_writer().line(f"\n{report.longreprtext}\n{journal}")
