"""`bailiff why`: the verdict, the rule, and the path that the kernel would judge."""

import json
import os

import pytest

POLICY = """\
version: 1
files:
  write: [$WORKDIR/rw]
  read: [$WORKDIR/ro, /proc]
  list: [$WORKDIR]
  read_only: [$WORKDIR/rw/hooks]
  deny:
    - {path: "**/secret", because: it is secret}
exec:
  allow: [$WORKDIR/rw/bin]
network:
  allow: ["192.0.2.0/24:443", "udp://[2001:db8::1]:53"]
  deny: [192.0.2.13]
  unix: [$WORKDIR/db, "@bus"]
audit:
  quiet: [/no/noise]
"""


@pytest.fixture
def why(bailiff, tmp_path):
    for name in "rw", "ro", "no":
        (tmp_path / name).mkdir()
    (tmp_path / "rw/out").symlink_to("../no")
    (tmp_path / "rw/loop").symlink_to("loop")
    (tmp_path / "p.yaml").write_text(POLICY)
    return lambda *args: bailiff("why", "-p", "p.yaml", *args)


@pytest.mark.parametrize(
    "action, target, status, rule",
    [
        ("write", "rw/new/file", 0, "files.write: $WORKDIR/rw"),
        ("write", "rw2/file", 1, "default"),
        ("write", "ro/file", 1, "default"),
        ("write", "rw/hooks/a", 1, "files.read_only: $WORKDIR/rw/hooks"),
        ("read", "rw/a/secret", 1, "files.deny: **/secret"),
        ("read", "rw/out/file", 1, "default"),
        ("read", "rw/out/../ro/file", 0, "files.read: $WORKDIR/ro"),
        ("read", ".", 0, "files.list: $WORKDIR"),
        ("list", "no", 1, "default"),
        ("exec", "rw/bin/tool", 0, "exec.allow: $WORKDIR/rw/bin"),
        ("exec", "rw/tool", 1, "default"),
        ("read", "/proc/self/status", 0, "files.read: /proc"),
        ("read", "/proc/self/root/etc/passwd", 1, "default"),
        ("read", "/proc/thread-self/cwd/no/file", 1, "default"),
        ("read", "/proc/1/environ", 1, "foreign-process"),
        ("write", "/sys/fs/cgroup/cgroup.procs", 1, "cgroup"),
        ("write", "/dev/stdout", 0, "own-stream"),
        ("read", "rw" + "/a" * 2048, 1, "path-too-long"),
        ("connect", "192.0.2.1:443", 0, "network.allow: 192.0.2.0/24:443"),
        ("connect", "udp://192.0.2.1:443", 1, "default"),
        ("connect", "[::ffff:192.0.2.13]:443", 1, "network.deny: 192.0.2.13"),
        ("connect", "udp://[2001:db8::1]:53", 0, "network.allow: udp://[2001:db8::1]:53"),
        ("connect", "./db/socket", 0, "network.unix: $WORKDIR/db"),
        ("connect", "@bus", 0, "network.unix: @bus"),
        ("connect", "@bus2", 1, "default"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_verdicts(why, action, target, status, rule):
    result = why("--json", action, target)
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["rule"]) == (status, rule)
    assert answer["verdict"] == ["allowed", "denied"][status]


def test_a_rule_comes_with_its_place_and_reason(why):
    assert json.loads(why("--json", "read", "/no/secret").stdout) == {
        "verdict": "denied",
        "action": "read",
        "target": "/no/secret",
        "rule": "files.deny: **/secret",
        "file": "p.yaml",
        "line": 8,
        "because": "it is secret",
        "quiet": False,
    }
    text = why("read", "/no/secret").stdout
    assert "p.yaml:8" in text and "it is secret" in text and "to allow" not in text


def test_a_default_denial_suggests_a_rule(why):
    assert "files.write: /no/\\*" in why("write", "/no/*").stdout
    assert "files.list: /no" in why("read", "/no/").stdout
    assert "network.allow: udp://192.0.2.1:53" in why("connect", "udp://192.0.2.1:53").stdout
    assert json.loads(why("--json", "read", "/no/noise").stdout)["quiet"] is True


def test_audit_mode_still_denies_the_state_directory(why, tmp_path):
    (tmp_path / "p.yaml").write_text(POLICY + "mode: audit\n")
    assert why("read", "no/file").stdout.startswith("would-deny")
    answer = json.loads(why("--json", "--state-dir", "rw/state", "read", "rw/state/key").stdout)
    assert (answer["verdict"], answer["rule"]) == ("denied", "own-state")


def test_hostile_names_stay_text(why):
    target = b"/no/\xff\x1b[2J\n"
    assert "\x1b" not in why("read", target).stdout
    assert json.loads(why("--json", "read", target).stdout)["target_base64"] == "L25vL/8bWzJKCg=="


@pytest.mark.parametrize(
    "args, words",
    [
        (["read"], "usage"),
        (["read", ""], "usage"),
        (["eat", "/a"], "unknown action"),
        (["resolve", "example.com:443"], "not one host name"),
        (["connect", "example.com"], "one port"),
        (["connect", "192.0.2.1"], "one port"),
        (["read", "rw/loop"], "symbolic links"),
        (["read", "/proc/self/fd/7"], "depends on the process"),
        (["-p", "missing", "read", "/a"], "no policy"),
    ],
)
def test_trouble(why, args, words):
    result = why(*args)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_an_implicit_workdir_may_not_hold_the_home(bailiff, tmp_path):
    env = {"HOME": os.fspath(tmp_path / "me")}
    refused = bailiff("why", "read", "a", env=env)
    assert refused.returncode == 2
    assert f"--var WORKDIR={tmp_path}" in refused.stderr
    assert bailiff("why", "--var", f"WORKDIR={tmp_path}", "read", "a", env=env).returncode == 0
    assert bailiff("why", "-p", "base", "read", "/etc/passwd", env=env).returncode == 0
    assert bailiff("check", "--strict", "eval", env=env, cwd="/").returncode == 0


NAMES = """version: 1
network:
  allow:
    - api.test:443
    - "*.a.test:443"
    - {address: "**.b.test", except: ["*.x.b.test"]}
    - "udp://only.test:5000-5001"
    - "*:8443"
  deny: [bad.b.test, "api.test:8443", "**.c.test:1-9000"]
"""


@pytest.mark.parametrize("action, target, allowed", [
    ("connect", "api.test:443", True), ("connect", "API.Test.:443", True),
    ("connect", "api.test:80", False), ("connect", "udp://api.test:443", False),
    ("connect", "x.a.test:443", True), ("connect", "a.test:443", False),
    ("connect", "x.y.a.test:443", False), ("connect", "xa.test:443", False),
    ("connect", "b.test:1", False), ("connect", "x.y.b.test:1", True),
    ("connect", "y.x.b.test:1", False), ("connect", "bad.b.test:1", False),
    ("connect", "udp://only.test:5001", True), ("connect", "api.test:8443", False),
    ("connect", "any.example.com:8443", True), ("connect", "localhost:8443", False),
    ("connect", "203.0.113.9:8443", True), ("connect", "[2001:db8::1]:8443", True),
    ("connect", "172.32.0.0:8443", True), ("connect", "172.31.255.255:8443", False),
    ("connect", "10.0.0.1:8443", False), ("connect", "127.0.0.1:8443", False),
    ("connect", "169.254.169.254:8443", False), ("connect", "168.63.129.16:8443", False),
    ("connect", "[fd00:ec2::254]:8443", False), ("connect", "224.0.0.1:8443", False),
    ("resolve", "api.test", True), ("resolve", "any.example.com", True),
    ("resolve", "bad.b.test", False), ("resolve", "x.c.test", False),
])
def test_names(bailiff, tmp_path, action, target, allowed):
    (tmp_path / "names.yaml").write_text(NAMES)
    done = bailiff("why", "-p", tmp_path / "names.yaml", action, target)
    assert done.returncode == (0 if allowed else 1), done.stdout + done.stderr


SERVICES = """version: 1
network:
  allow: ["db:5432", "udp://Cache:53", "api.prod.svc", "*.test.svc:80", "a.b", "whole.", localhost,
          {address: "**.svc:443", except: "vault"}]
  deny: [admin.test.svc]
"""


@pytest.mark.parametrize("target, allowed", [
    ("db.mine.svc.cluster.test:5432", True), ("db.mine.svc.cluster.test:5433", False),
    ("db.other.svc.cluster.test:5432", False), ("udp://cache.mine.svc.cluster.test:53", True),
    ("api.prod.svc.cluster.test:1", True), ("api.prod.svc.example.com:1", False),
    ("web.test.svc.cluster.test:80", True), ("admin.test.svc.cluster.test:80", False),
    ("a.b.svc.cluster.test:1", False), ("a.b.mine.svc.cluster.test:1", False),
    ("whole.mine.svc.cluster.test:1", False), ("localhost.mine.svc.cluster.test:1", False),
    ("vault.other.svc.cluster.test:443", True), ("vault.mine.svc.cluster.test:443", False),
])
def test_a_pods_short_names(bailiff, tmp_path, target, allowed):
    (tmp_path / "p.yaml").write_text(SERVICES)
    done = bailiff("why", "-p", "p.yaml", "--var", "POD_DOMAIN=mine.svc.cluster.test", "connect",
                   target)
    assert done.returncode == (0 if allowed else 1), done.stdout + done.stderr
    assert bailiff("why", "-p", "p.yaml", "connect", target).returncode == 1
