"""The Debian package through its life, and then `make install`. They run in this order."""

import os
from pathlib import Path

import pytest

from harness import SCRATCH, serial
from machine import SETTINGS, Prowler, assert_main_job, events, install_deb, live, sh, show

CLONE = Path(os.environ.get("CLONE", ""))
PINS = Path("/sys/fs/bpf/bailiff")
EDITED = "retain_age: 90d\n"


@pytest.fixture(scope="module")
def prowler():
    return Prowler()


def build_mark():
    return next(PINS.glob("build-*")).name


def logging_agent():
    starts = [record for record in events("--type", "agent") if record["action"] == "start"]
    return starts[-1]["pid"]


def assert_members_need_no_sudo(program):
    work = SCRATCH / f"member-{next(serial)}"
    work.mkdir()
    os.chown(work, 2001, 2001)
    user = {"user": 2001, "group": 2001, "cwd": work}
    launcher = Path(program).parents[1] / "libexec/bailiff/bailiff-launcher"
    assert (launcher.stat().st_mode & 0o7777, launcher.group()) == (0o4750, "bailiff")
    assert "use sudo" in sh(f"{program} ps", check=False, extra_groups=[], **user).stderr
    said = sh(f"{program} run --workspace keep --name try -- sh -c 'id -u >made'; "
              f"{program} diff try; {program} apply try", extra_groups=["bailiff"], **user).stdout
    assert "+2001" in said and (work / "made").read_text() == "2001\n"


def test_the_package_starts_the_agent_and_does_the_main_job():
    install_deb(os.environ["DEB"])
    assert (show("bailiff", "SubState"), show("bailiff", "UnitFileState")) == ("running", "enabled")
    assert_main_job("/usr/bin/bailiff")
    assert_members_need_no_sudo("/usr/bin/bailiff")
    assert "runc version" in sh("bailiff-oci-runtime --version").stdout
    sh("man -w 8 bailiff; man -w 5 bailiff-policy")


def test_an_upgrade_leaves_no_unenforced_moment(prowler):
    SETTINGS.write_text(EDITED)
    sh("systemctl start", prowler.unit)
    assert prowler.outcomes() == {"read"}
    prowler.attach("--persist")
    assert prowler.outcomes() == {"denied"}
    since, old, sandbox = len(prowler.noted()), build_mark(), live()[prowler.unit]["sandbox_id"]
    install_deb(*CLONE.glob("build/*+next_*.deb"))
    assert build_mark() != old and live()[prowler.unit]["sandbox_id"] == sandbox
    assert logging_agent() == int(show("bailiff", "MainPID"))
    assert prowler.outcomes(since) == {"denied"} and SETTINGS.read_text() == EDITED


def test_removal_frees_no_sandbox_and_says_so(prowler):
    said = sh("dpkg --no-triggers -r bailiff").stderr
    assert "1 sandbox is" in said and "stays confined" in said, said
    assert f"{prowler.unit} will not start" in said
    assert not Path("/usr/bin/bailiff").exists() and show("bailiff", "MainPID") == "0"
    assert prowler.outcomes() == {"denied"}
    sh("systemctl restart", prowler.unit, check=False)
    assert show(prowler.unit, "MainPID") == "0" and prowler.noted("before") == ["read"]
    prowler.remove()
    sh("dpkg --no-triggers -P bailiff")
    assert not SETTINGS.parent.exists() and Path("/var/lib/bailiff/host.key").exists()


def test_make_install_from_a_clone_does_the_main_job():
    SETTINGS.parent.mkdir()
    SETTINGS.write_text(EDITED)
    sh("make install; systemctl daemon-reload; systemctl enable --now bailiff", cwd=CLONE)
    assert SETTINGS.read_text() == EDITED
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "/usr/local/bin", prepend=":")
        assert_main_job("/usr/local/bin/bailiff")
        assert_members_need_no_sudo("/usr/local/bin/bailiff")
        assert logging_agent() == int(show("bailiff", "MainPID"))

    sh("make uninstall", cwd=CLONE)
    assert not Path("/usr/local/bin/bailiff").exists() and not PINS.exists()
    assert show("bailiff", "MainPID") == "0" and SETTINGS.read_text() == EDITED
