"""`approve` and `accept` refuse bad input before they reach the agent; and policies' templates."""

import json

import pytest

from sealed import Host

DIGEST = "0" * 64


@pytest.mark.parametrize("args, status, message", [
    (["approve", "--because", "x"], 2, "KIND=SHA256"),
    (["approve", f"script={DIGEST}", "--because", "x"], 2, "policy= or program="),
    (["approve", f"policy={DIGEST}", "policy=abc", "--because", "x"], 2, "policy=abc"),
    (["approve", f"policy={DIGEST}"], 2, "--because"),
    (["approve", f"policy={DIGEST}", "--because", " "], 2, "--because"),
    (["approve", f"policy={DIGEST}", "--because", "x" * 401], 2, "at most 400"),
    (["accept", "a", "--because", "x"], 2, "--control"),
    (["accept", "a", "--control", "AC-99", "--because", "x"], 2, '"AC-99"'),
    (["accept", "a", "--control", "AC-6"], 2, "--because"),
    (["accept", "b", "--control", "ac-6", "--control", "all", "--because", "x"], 1, '"b"'),
])
def test_refusals(bailiff, tmp_path, args, status, message):
    host = Host(tmp_path / "state")
    host.run("a")
    host.seal()
    done = bailiff(*args, "--state-dir", host.state)
    assert done.returncode == status and message in done.stderr


def test_a_template_is_the_same_whatever_the_variables_hold(bailiff, tmp_path):
    def digests(rules, workdir, task="a"):
        (tmp_path / workdir).mkdir(exist_ok=True)
        (tmp_path / "p.yaml").write_text(
            f"version: 1\nextends: eval\nvars: {{TASK: a}}\nfiles: {{read: /no/$TASK}}\n{rules}")
        found = json.loads(bailiff("check", "--json", "p.yaml", "--var", f"TASK={task}",
                                   "--var", f"WORKDIR={tmp_path / workdir}").stdout)
        return found["policy_digest"], found["template_digest"]

    # A repository makes bailiff add rules of its own.
    (tmp_path / "two/.git/hooks").mkdir(parents=True)
    alike = [digests("", "one"), digests("", "two"), digests("", "one", "b")]
    assert [len(set(each)) for each in zip(*alike)] == [3, 1]
    others = [digests(rules, "one")[1] for rules in (
        "", "mode: audit", "network: {allow: example.com}", "env: {keep: A}",
        "process: {allow: mount}", "workspace: discard", "on_deny: kill", "limits: {pids: 9}",
        "limits: {pids: 8}", "process: {deny_syscalls: ptrace}", "exec: {allow: /srv}",
        "exec: {allow: {path: /srv, except: /srv/a}}",
        "exec: {allow: {path: /srv, except: /srv/b}}",
        *(f"exec: {{allow: {{path: [{'/long,' * 900} /{last}]}}}}" for last in "ab"))]
    assert len(set(others)) == len(others)
    varying = "limits: {pids: $TASK}\nexec: {allow: {path: /srv, except: /srv/$TASK}}"
    assert digests(varying, "one", "8")[1] == digests(varying, "one", "9")[1]
