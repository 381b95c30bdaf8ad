"""What the commands' options have in common: repeats, several policies, and variables."""

import json
import re

import pytest

V = "version: 1\n"
LISTS = {"--checkpoint", "--control", "--env", "--key", "--label", "--pin", "--policy", "--sandbox",
         "--subject", "--tool", "--type", "--var", "--verdict", "--witness", "--allow-host"}
VALUES = {"--since": "1h", "--until": "1h", "--format": "json", "--timeout": "1s",
          "--sort": "name"}


def printed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_no_option_with_one_value_takes_a_second(bailiff):
    tried = set()
    for command in re.findall(r"^  ([a-z-]+)  ", bailiff("--help").stdout, re.MULTILINE):
        text = bailiff(command, "--help").stdout
        options = set(re.findall(r"(--[a-z-]+) (?:[A-Z]|\w+\|)", text)) | {"--state-dir"}
        hosts = {"--state-dir", "--expect-host"} if command in ("evidence", "serve") else set()
        for option in options - LISTS - hosts:
            if f"[{option}" not in text and f"  {option}" not in text and option != "--state-dir":
                continue
            # Should the repeat pass, the command must still not act on this host.
            done = bailiff(command, *[option, VALUES.get(option, "1")] * 2, "--help")
            assert done.returncode and f"{option} is given twice" in done.stderr, (command, option)
            tried.add((command, option))
    assert tried >= {("run", "--user"), ("run", "--result"), ("attach", "--name"),
                     ("events", "--since"), ("evidence", "--out"), ("oci-runtime", "--runtime")}


def test_a_variable_has_one_value(bailiff):
    done = bailiff("check", "eval", "--var", "WORKDIR=/a", "--var", "WORKDIR=/b")
    assert done.returncode == 2 and "WORKDIR is given twice" in done.stderr


def test_policies_combine_as_parents_do(bailiff, tmp_path):
    for name, text in {
        "a": "mode: audit\nfiles: {read: /no, deny: /no/a}\nlimits: {pids: 1, cpus: 1}",
        "b": "mode: audit\nextends: eval\nfiles: {deny: /no/b, exempt: /no/a}\nlimits: {pids: 2}",
        "both": "extends: [a.yaml, b.yaml]",
    }.items():
        (tmp_path / f"{name}.yaml").write_text(V + text)
    two = ["-p", "a.yaml", "-p", "b.yaml"]
    assert [bailiff("why", *two, "read", f"/no/{name}").returncode for name in "abc"] == [1, 1, 0]
    flags = ["--json", "--print", "--var", "WORKDIR=/no/job"]
    combined = printed(bailiff("check", *two, *flags))["policy"]
    assert (combined["name"], combined["mode"]) == ("a+b", "enforce")
    child = printed(bailiff("check", "both.yaml", *flags))["policy"]
    # Each protects the files that it was read from.
    for policy in combined, child:
        policy["files"].pop("read_only", None)
    assert {**combined, "name": "both"} == child


def test_check_and_why_take_the_variables_that_attach_does(bailiff, tmp_path):
    (tmp_path / "p.yaml").write_text(V + "extends: ci-runner\nfiles: {write: $TMPDIR}")
    flags = [f"--var={each}" for each in (
        "RUNNER=/opt/runner", "WORKDIR=/opt/runner/_work", "HOME=/home/runner", "TMPDIR=/no/tmp",
        "CI_HOST=ci.test")]
    assert bailiff("check", "ci-runner", *flags).returncode == 0
    assert [bailiff("why", "-p", "p.yaml", *flags, "write", path).returncode for path in (
        "/home/runner/a", "/no/tmp/a", "/home/runner/.ssh/id_ed25519")] == [0, 0, 1]
    assert "cannot set HOME" in bailiff("run", "--var", "HOME=/no", "--", "true").stderr


@pytest.mark.parametrize("folder", ["/etc", "/etc/ssl", "/usr/bin", "/bin", "/usr/local", "/var",
                                    "/var/lib", "/var/log", "/opt", "/dev", "/run", "/proc/sys"])
def test_a_system_directory_is_no_implicit_working_directory(bailiff, folder):
    done = bailiff("why", "write", "a", cwd=folder)
    assert done.returncode == 2 and "is a system directory" in done.stderr
    assert "--var WORKDIR=/" in done.stderr
    assert bailiff("why", "-p", "base", "read", "/etc/passwd", cwd=folder).returncode == 0


def test_a_system_directory_can_be_named(bailiff):
    assert bailiff("why", "--var", "WORKDIR=/etc", "write", "/etc/a", cwd="/etc").returncode == 0


def test_the_digest_tells_nothing_of_a_value_of_env_set(bailiff, tmp_path):
    digests = set()
    for secret in "one", "two":
        (tmp_path / "p.yaml").write_text(V + f"env: {{set: {{A: {secret}, B: $B}}}}")
        digests.add(printed(bailiff("check", "p.yaml", "--json", "--var", f"B={secret}"))
                    ["policy_digest"])
    assert len(digests) == 1
