"""The agent under its own unit, and services that systemd starts and restarts."""

import contextlib
import json
import os
import signal
import urllib.request
from errno import ENOSYS
from pathlib import Path

import pytest

from ci_server import CI_HOST, ci_server
from harness import SCRATCH, denials
from machine import (CHECKOUT, SECRET, UNITS, UNSTABLE, Prowler, assert_main_job, denied, events,
                     live, sh, show, until, write_unit)

pytestmark = pytest.mark.usefixtures("installed")


@pytest.fixture
def prowlers():
    with contextlib.ExitStack() as stack:
        def make(settings=""):
            prowler = Prowler(settings)
            stack.callback(prowler.remove)
            return prowler

        yield make


@pytest.fixture(scope="module")
def server():
    with ci_server() as started:
        yield started


def agent_pid():
    return int(show("bailiff", "MainPID"))


def assert_served_by_the_unit():
    assert events("--type", "agent")[-1]["pid"] == agent_pid()


def test_the_hardened_agent_does_the_main_job():
    status = Path(f"/proc/{agent_pid()}/status").read_text()
    fields = dict(line.split(":\t", 1) for line in status.splitlines())
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    assert int(fields["CapBnd"], 16).bit_count() <= 14
    assert os.readlink(f"/proc/{agent_pid()}/ns/mnt") == os.readlink("/proc/1/ns/mnt")
    assert "Unknown" not in sh("journalctl -b -o cat _PID=1").stdout
    assert_main_job("/usr/bin/bailiff")
    until(lambda: str(SECRET) in sh("journalctl -t bailiff BAILIFF_VERDICT=denied").stdout)
    with urllib.request.urlopen("http://127.0.0.1:9477/healthz", timeout=60) as answer:
        assert answer.status == 200
    assert show("bailiff", "LogRateLimitIntervalUSec") == "0"
    assert_served_by_the_unit()


def test_names_in_another_network_namespace_across_a_restart(server):
    policy = SCRATCH / "names.yaml"
    policy.write_text(f"{{version: 1, extends: eval, network: {{allow: '{CI_HOST}:443'}}}}")
    look = f"getent ahostsv4 {CI_HOST} | head -n 1; getent hosts other.test"
    (work := SCRATCH / "names").mkdir()
    work.chmod(0o777)
    done = sh(f"""
        (until [ -e asked ]; do sleep 0.2; done; systemctl restart bailiff; touch again) &
        nsenter --net={server.namespace} bailiff run -p {policy} --user nobody -- sh -c""",
              f"{look}; touch asked; until [ -e again ]; do sleep 0.2; done; {look}; true",
              cwd=work)
    assert [line.split()[0] for line in done.stdout.splitlines()] == [server.host] * 2
    assert "other.test" not in server.resolver.asked()
    assert_served_by_the_unit()


def test_a_unit_is_confined_until_it_stops(prowlers):
    prowler = prowlers()
    assert "is not running" in prowler.attach(check=False).stderr
    assert "no unit" in sh("bailiff attach -p base --unit nothing", check=False).stderr
    assert "agent" in sh("bailiff attach -p base --unit bailiff", check=False).stderr
    sh("systemctl start", prowler.unit)
    assert prowler.outcomes() == {"read"}
    assert prowler.attach().stdout == f"{prowler.unit}\n"
    assert prowler.outcomes() == {"denied"}
    sh("systemctl reload", prowler.unit)
    assert prowler.noted("reload") == ["denied"]
    assert set(denied(prowler.unit)) == {str(SECRET)}
    sh("bailiff probe", prowler.unit)
    sh("systemctl restart", prowler.unit)
    assert prowler.outcomes() == {"read"}
    until(lambda: events("--sandbox", prowler.unit)[-1].get("cause") == "ended")


@pytest.mark.parametrize("settings", ["Restart=always", "Delegate=yes"])
def test_persist_confines_each_start_from_its_first_command(prowlers, settings):
    prowler = prowlers(settings)
    sh("systemctl start", prowler.unit)
    assert prowler.outcomes() == {"read"}
    label = 'odd=50% "$HOME" \\ ;é'
    policy = json.loads(prowler.policy.read_text())
    prowler.policy.write_text(json.dumps({**policy, "env": {"set": {"A": "$DSN"}}}))
    prowler.attach("--persist", "--label", label, "--label", "token=plum", "--var", "DSN=plum",
                   "-p", "no-credentials")
    assert "plum" not in sh("systemctl cat", prowler.unit).stdout
    assert prowler.outcomes() == {"denied"}
    since, first = len(prowler.noted()), live()[prowler.unit]
    if "Restart" in settings:
        sh("systemctl kill -s KILL", prowler.unit)
    else:
        sh("systemctl restart", prowler.unit)
    until(lambda: len(prowler.noted("before")) == 2)
    assert (prowler.noted("before"), prowler.outcomes(since)) == (["read", "denied"], {"denied"})
    second = live()[prowler.unit]
    assert second["sandbox_id"] != first["sandbox_id"]
    assert (second["policy_digest"], second["labels"]) == (
        first["policy_digest"], {"odd": label[4:], "token": "[redacted]"})
    assert set(denied(prowler.unit)) == {str(SECRET)}

    sh(f"bailiff detach {prowler.unit}; systemctl restart {prowler.unit}")
    assert prowler.outcomes() == {"read"} and not (UNITS / f"{prowler.unit}.d").exists()


def test_a_restart_that_keeps_the_cgroup_keeps_the_sandbox(prowlers):
    prowler = prowlers("KillMode=process\nExecStartPost=/bin/sh -c 'sleep 900 &'")
    (UNITS / "alias.service").symlink_to(prowler.unit)
    sh("systemctl daemon-reload; bailiff attach --persist --unit alias -p", prowler.policy)
    sh("systemctl start", prowler.unit)
    first = live()[prowler.unit]["sandbox_id"]
    sh("systemctl daemon-reexec; systemctl restart", prowler.unit)
    assert prowler.outcomes(0) == {"denied"} and prowler.noted("before") == ["denied"] * 2
    assert live()[prowler.unit]["sandbox_id"] == first
    assert set(denied(prowler.unit)) == {str(SECRET)}
    sh(f"rm {UNITS}/alias.service; bailiff kill {prowler.unit}")


@pytest.mark.skipif(not UNSTABLE, reason="systemd 252 has no executor")
def test_persist_where_the_executor_starts_outside_the_cgroup(prowlers):
    """As under systemd 255, and under later ones with a glibc older than 2.39."""
    old_libc, preload = SCRATCH / "old-libc.so", Path("/etc/ld.so.preload")
    old_libc.with_suffix(".c").write_text(
        f"int posix_spawnattr_setcgroup_np(void *how, int cgroup) {{ return {ENOSYS}; }}")
    sh("gcc -shared -fPIC -o", old_libc, old_libc.with_suffix(".c"))
    prowler = prowlers()
    prowler.attach("--persist")
    preload.write_text(str(old_libc))
    try:
        sh("systemctl daemon-reexec; systemctl daemon-reload")
        preload.unlink()
        sh("systemctl log-level debug")
        sh(f"systemctl start {prowler.unit} || systemctl status -n0 {prowler.unit}")
    finally:
        preload.unlink(missing_ok=True)
        sh("systemctl log-level info; systemctl daemon-reexec")
    assert prowler.outcomes(0) == {"denied"} and prowler.noted("before") == ["denied"]
    assert set(denied(prowler.unit)) == {str(SECRET)}
    until(lambda: "without CLONE_INTO_CGROUP" in sh("journalctl -u", prowler.unit).stdout, 30)
    sh("bailiff detach", prowler.unit)


def test_a_start_that_cannot_be_confined_fails(prowlers):
    prowler = prowlers("ExecStopPost=/bin/sh try after")
    own = prowler.folder / "own.yaml"
    own.write_text(prowler.policy.read_text())
    wide = [SCRATCH / f"wide-{number}.yaml" for number in range(4)]
    for policy, path in zip(wide, ["/etc/bailiff/policies/core.yaml", "/etc/bailiff/attacher",
                                   UNITS, "/usr/bin/bailiff"]):
        policy.write_text(f"{{version: 1, extends: base, files: {{write: {path}}}}}")
    # A policy's own file is read-only wherever it lies.
    assert sh("bailiff why -p", own, "write", own, check=False).returncode == 1
    for policy in wide:
        done = sh("bailiff attach --persist --unit", prowler.unit, "-p", policy, check=False)
        assert done.returncode == 2 and "choose the policy of its next start" in done.stderr
    assert not (UNITS / f"{prowler.unit}.d").exists()

    # A bare name that meant a file must not be looked for in the unit's own directory.
    prowler.policy.rename(SCRATCH / "bare")
    own.rename(prowler.folder / "bare")
    sh("bailiff attach --persist -p bare --unit", prowler.unit)
    good = (SCRATCH / "bare").read_text()
    (SCRATCH / "bare").write_text("{version: 1, fiels: {}}")
    assert sh("systemctl start", prowler.unit, check=False).returncode != 0
    assert show(prowler.unit, "ActiveState") == "failed"
    assert prowler.noted("before") == prowler.noted() == prowler.noted("after") == []
    until(lambda: "fiels" in sh("journalctl -u", prowler.unit).stdout)

    (SCRATCH / "bare").write_text(good)
    sh(f"systemctl start {prowler.unit}; systemctl stop {prowler.unit}")
    assert prowler.noted("after") == ["denied"]
    sh("bailiff detach", prowler.unit)


def test_a_start_that_times_out_before_it_is_confined_runs_nothing(prowlers):
    prowler = prowlers("ExecStopPost=/bin/sh try after\nTimeoutStartSec=8")
    prowler.attach("--persist")
    os.kill(stuck := agent_pid(), signal.SIGSTOP)
    try:
        assert sh("systemctl start", prowler.unit, check=False).returncode != 0
    finally:
        os.kill(stuck, signal.SIGCONT)
    assert show(prowler.unit, "Result") == "timeout" and prowler.noted("after") == []
    sh("bailiff detach", prowler.unit)
    assert "try after" in show(prowler.unit, "ExecStopPost")


def test_the_units_environment_cannot_steer_the_attacher(prowlers):
    variables = SCRATCH / "variables"
    prowler = prowlers(f"EnvironmentFile={variables}")
    variables.write_text(f"LD_LIBRARY_PATH={prowler.folder}\n")
    assert f"{variables} sets LD_LIBRARY_PATH" in prowler.attach("--persist", check=False).stderr
    for setting in ("Environment=A=b LD_PRELOAD=/a.so", "ExecCondition=/bin/true"):
        assert setting.split()[-1].split("=")[0] in \
            prowlers(setting).attach("--persist", check=False).stderr
    variables.write_text("")
    prowler.attach("--persist")

    # Each of these, set afterwards, would make it fail or end it before it had attached.
    (prowler.folder / "libbpf.so.1").write_text("no library")
    variables.write_text(f"LD_LIBRARY_PATH={prowler.folder}\nLD_TRACE_LOADED_OBJECTS=1\n"
                         "SUDO_UID=odd\n")
    sh("systemctl start", prowler.unit)
    assert prowler.outcomes(0) == {"denied"} and prowler.noted("before") == ["denied"]
    sh("bailiff detach", prowler.unit)


def test_the_watchdog_replaces_a_stuck_agent(prowlers):
    prowler = prowlers()
    sh("systemctl start", prowler.unit)
    prowler.attach()
    assert prowler.outcomes() == {"denied"}
    since = len(prowler.noted())
    (shorter := UNITS / "bailiff.service.d").mkdir()
    (shorter / "test.conf").write_text("[Service]\nWatchdogSec=10\n")
    sh("systemctl daemon-reload; systemctl restart bailiff")
    # Ready means ready: this would otherwise start an agent of its own.
    assert prowler.unit in live()
    assert_served_by_the_unit()
    stuck, began = agent_pid(), int(show("bailiff", "ActiveEnterTimestampMonotonic"))
    until(lambda: int(show("bailiff", "WatchdogTimestampMonotonic")) > began + 12e6)
    assert agent_pid() == stuck

    os.kill(stuck, signal.SIGSTOP)
    until(lambda: show("bailiff", "NRestarts") == "1" and show("bailiff", "SubState") == "running")
    assert agent_pid() != stuck and "watchdog" in sh("journalctl -u bailiff").stdout.lower()
    assert prowler.outcomes(since) == {"denied"} and prowler.unit in live()
    sh(f"rm -r {shorter}; systemctl daemon-reload; systemctl restart bailiff")
    assert_served_by_the_unit()


def test_a_bpffs_that_the_agent_mounts_outlasts_it(prowlers):
    until(lambda: not live())
    sh("systemctl stop bailiff; bailiff unload; umount /sys/fs/bpf; systemctl start bailiff")
    prowler = prowlers()
    sh("systemctl start", prowler.unit)
    prowler.attach()
    sh("systemctl stop bailiff")
    assert any(Path("/sys/fs/bpf/bailiff/links").iterdir())
    assert prowler.outcomes() == {"denied"}
    sh("systemctl start bailiff")
    assert prowler.unit in live()


RUNNER = """#!/bin/sh
# Takes one job from the server, as a CI runner does.
set -e
systemd-notify --ready
cd _work
rm -rf job
git clone -q "https://$CI_HOST/job.git" job
cd job
sh ci.sh >../../_diag/log 2>&1
mv ../../_diag/log ../../_diag/done
exec sleep 900
"""
PIPELINE = f"""
for job in c git; do (mkdir $job; cd $job; sh ../$job.sh 2>&1 | tail -n 1); done
python3 -c 'import json, ssl; print("finished")'
cat {SECRET}
echo changed >>/opt/runner/settings
curl -sS -o /dev/null https://other.test/job.git/HEAD && echo fetched
true
"""


def test_the_ci_runner_policy_runs_a_pipeline_and_contains_it(server):
    jobs = {f"{name}.sh": (CHECKOUT / f"tests/jobs/{name}.sh").read_text() for name in ("c", "git")}
    server.publish("job.git", {**jobs, "ci.sh": PIPELINE})
    SECRET.write_text("42\n")
    top = Path("/opt/runner")
    sh(f"mount -m -t tmpfs -o mode=755 none {top}; cd {top}; mkdir _work _diag /home/runner")
    (top / "run").write_text(RUNNER)
    (top / "run").chmod(0o755)
    sh(f"touch {top}/settings; chown -R nobody {top} /home/runner")
    write_unit("runner", f"""
        [Service]
        Type=notify
        NotifyAccess=all
        User=nobody
        Environment=HOME=/home/runner CI_HOST={CI_HOST} PYTHONDONTWRITEBYTECODE=1
        Environment=GIT_SSL_CAINFO={server.certificate} CURL_CA_BUNDLE={server.certificate}
        WorkingDirectory={top}
        ExecStart={top}/run
        """)

    def pipeline():
        done = top / "_diag/done"
        done.unlink(missing_ok=True)
        sh("systemctl restart runner")
        main = Path("/proc", show("runner", "MainPID"))
        until(lambda: done.exists() or not main.exists(), 600)
        assert done.exists(), sh(f"bailiff events --denied --since 10m; cat {top}/_diag/*",
                                 check=False).stdout
        return done.read_text().splitlines()

    sh(f"bailiff attach -p ci-runner --unit runner --persist --var RUNNER={top} --var "
       f"WORKDIR={top}/_work --var HOME=/home/runner --var CI_HOST={CI_HOST}")
    lines = pipeline()
    assert lines[:3] == ["finished"] * 3 and not {"42", "fetched"} & set(lines), lines
    assert (top / "settings").read_text() == ""
    refused = denials(events("--sandbox", "runner.service"))
    assert {record["target"] for record in refused} == \
        {str(SECRET), f"{top}/settings", "other.test"}

    sh("bailiff detach runner.service")
    assert pipeline() == ["finished"] * 3 + ["42", "fetched"]
    assert (top / "settings").read_text() == "changed\n"
    sh("systemctl stop runner")
