"""Bundles of real runs: what they claim, and that stock tools accept them."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from attached import succeeds
from harness import BINARY, SCRATCH, bailiff, events, run, serial, write_policy

pytestmark = [pytest.mark.any_kernel, pytest.mark.needs_lsm]


class Bundle:
    def __init__(self, *selection):
        self.path = SCRATCH / f"bundle-{next(serial)}"
        done = bailiff("evidence", "--json", "--out", self.path, *selection)
        assert done.returncode == 0, done.stderr
        self.controls = json.loads(done.stdout)["controls"]
        self.report = (self.path / "report.html").read_text()
        self.conclusion, self.exceptions = (
            self.report.split(f'<section id="{name}"')[1].split("</section>")[0]
            for name in ("conclusion", "exceptions"))

    def having(self, standing):
        return {label for label, found in self.controls.items() if found["standing"] == standing}


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_a_strict_run_supports_every_control(state_dir):
    policy = {
        "extends": [],
        "exec": {"allow": [{"path": "/usr/bin/cat", "sha256": sha256("/usr/bin/cat")}],
                 "libraries": ["/usr/lib", "/usr/lib64"]},
        "files": {"read": ["/etc/ld.so.cache"], "write": ["/tmp"]},
        "audit": {"on_loss": "deny"},
    }
    run({}, "true", "a-neighbour")
    path = write_policy(policy)
    digest = json.loads(succeeds("check", "--json", path).stdout)["policy_digest"]
    succeeds("approve", "--withdraw", f"policy={digest}", "--because", "not yet")
    assert events(None, "--type", "agent")[-1]["action"] == "withdraw"
    succeeds("approve", f"bailiff={sha256(BINARY)}", f"policy={digest}", "--because", "a test")
    done = run(None, "/usr/bin/cat", "/etc/fstab", flags=["-p", path, "--probe"])
    assert events(done.name)[0]["policy_digest"] == digest
    assert done.returncode == 1, done.stderr
    bundle = Bundle("--sandbox", done.name)
    assert bundle.having("supported") == set(bundle.controls), bundle.controls
    assert "/etc/fstab" in bundle.report
    assert not any(b"a-neighbour" in path.read_bytes()
                   for path in bundle.path.rglob("*") if path.is_file())

    key = Path(state_dir, "host.pub")
    for target in (bundle.path, state_dir):
        checked = bailiff("verify", target, "--key", key,
                          "--checkpoint", bundle.path / "checkpoint")
        assert checked.returncode == 0, checked.stdout + checked.stderr
    (SCRATCH / "signers").write_text(f"host {key.read_text()}")
    subprocess.run(f"sha256sum --quiet -c SHA256SUMS && ssh-keygen -Y verify -f {SCRATCH}/signers "
                   "-I host -n bailiff -s SHA256SUMS.sig < SHA256SUMS",
                   shell=True, cwd=bundle.path, check=True)


def test_audit_mode_supports_no_claim_of_enforcement():
    done = run({}, "cat", "/etc/fstab", flags=["--audit", "--probe"])
    assert done.returncode == 0, done.stderr
    bundle = Bundle("--sandbox", done.name)
    assert bundle.having("supported") == {"AU-3", "AU-12"}
    assert {"AC-3", "AC-6", "PR.AA-05", "V15.2.5"} <= bundle.having("contradicted")
    assert "Audit mode" in bundle.exceptions and "went ahead" in bundle.exceptions


def test_a_wide_open_policy_contradicts_least_privilege():
    policy = {"files": {"write": ["/"]}, "exec": {"allow": ["/"]},
              "network": {"allow": ["0.0.0.0/0"]}}
    done = run(policy, "true", flags=["--probe", "--label", "kind=wide"])
    assert done.returncode == 0, done.stderr
    bundle = Bundle("--label", "kind=wide")
    assert bundle.having("supported") == {"AU-3", "AU-12"}
    assert {"AC-6", "AC-4", "CM-7", "SC-7", "CIS 4.1"} <= bundle.having("contradicted")
    assert bundle.exceptions.count("wide open") == 4
