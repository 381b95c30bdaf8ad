"""`bailiff check`: finding policies, merging them, and refusing what is too much."""

import hashlib
import json
import os
import time

import pytest

V = "version: 1\n"


@pytest.fixture
def check(bailiff, tmp_path):
    def run(text, *args, **options):
        (tmp_path / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return bailiff("check", "p.yaml", *args, **options)

    return run


def effective(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)["policy"]


def test_statuses(bailiff, check):
    assert check(V).stdout == "p.yaml: valid, 0 rules\n"
    invalid = check(V + "files:\n  wirte: /a\n")
    assert (invalid.returncode, invalid.stdout) == (1, "")
    assert invalid.stderr.startswith("bailiff: p.yaml:3:3: unknown key")
    assert check(V + "extends: ./missing.yaml\n").returncode == 1
    for args in [], ["missing.yaml"], ["."], ["eval", "base"], ["eval", "--nonsense"]:
        assert bailiff("check", *args).returncode == 2


def test_json_reports_errors_too(check):
    report = json.loads(check(V + "mode: lax\n", "--json").stdout)
    assert report["valid"] is False
    assert report["error"].startswith("p.yaml:2:7: ")


@pytest.mark.parametrize("var", ["TYPO=/a", "HOME=/a", "TMPDIR=/a", "A=", "A", "=a"])
def test_bad_var_is_wrong_usage(check, var):
    result = check(V + "vars: {A: /a}\n", "--var", var)
    assert result.returncode == 2
    assert "--var" in result.stderr


@pytest.mark.parametrize(
    "grant, words",
    [
        ("process: {allow: mount}", "stop being a boundary"),
        ("process: {capabilities: Cap_Sys_Admin}", "CAP_SYS_ADMIN"),
        ("files: {write: /etc}", "host relies on"),
        ("files: {read: /}", "every file"),
        ("network: {allow: '0.0.0.0/0:443'}", "every address"),
        ("network: {unix: /no/docker.sock}", "container engine"),
        ("exec: {deny: $WORKDIR/wget}", "applets"),
    ],
)
def test_weak_grants_warn(check, tmp_path, grant, words):
    (tmp_path / "wget").symlink_to("busybox")
    result = check(V + grant)
    assert result.returncode == 0
    assert "warning: p.yaml:2:" in result.stderr and words in result.stderr
    assert check(V + grant, "--strict").returncode == 1


def test_unfollowed_link_is_only_a_note(check, tmp_path):
    (tmp_path / "link").symlink_to("/etc")
    result = check(V + "files: {write: $WORKDIR, read: $WORKDIR/link}", "--strict")
    assert result.returncode == 0
    assert "note: p.yaml:2:" in result.stderr


def test_parents_merge_left_to_right_once_each(check, tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in {
        "top": "mode: audit\nvars: {A: /top}\nfiles: {read: $A}\nlimits: {pids: 1, tmp: 1G}",
        "left": "extends: top.yaml\nlimits: {pids: 2, cpus: 2}\nenv: {set: {X: l, Y: l}}",
        "right": "extends: ../sub/top.yaml\nfiles: {read: /right}\nenv: {set: {X: r}}",
    }.items():
        (tmp_path / f"sub/{name}.yaml").write_text(V + text)
    text = V + "extends: [sub/left.yaml, sub/right.yaml]\nvars: {A: /own}\nlimits: {tmp: none}"
    policy = effective(check(text, "--json", "--print"))
    assert policy["mode"] == "enforce"
    assert policy["files"] == {"read": ["/own", "/right"]}
    assert policy["limits"] == {"pids": "2", "cpus": "2"}
    assert policy["env"] == {"set": {"X": "r", "Y": "l"}}


def test_files_cannot_stand_in_for_shipped_names(bailiff, check, tmp_path):
    for name in "eval", "eval.yaml", "base", "base.yaml":
        (tmp_path / name).write_text(V + "files: {write: /planted}")
    assert "/planted" not in bailiff("check", "eval", "--print").stdout
    assert "/planted" not in check(V + "extends: base", "--print").stdout
    assert "/planted" in bailiff("check", "./eval", "--print").stdout


def test_cycles_and_depth(check, tmp_path):
    (tmp_path / "q.yaml").write_text(V + "extends: ./p.yaml")
    assert "q.yaml:2:10: a cycle" in check(V + "extends: q.yaml").stderr
    for level in range(1, 18):
        (tmp_path / f"{level}.yaml").write_text(V + f"extends: {level + 1}.yaml" * (level < 17))
    assert check(V + "extends: 2.yaml").returncode == 0
    assert "16.yaml:2:10: " in check(V + "extends: 1.yaml").stderr


def test_printed_policy_has_origins_and_the_same_digest(bailiff, check):
    printed = bailiff("check", "eval", "--print").stdout
    assert "# <shipped>/base.yaml:" in printed
    report = json.loads(check(printed, "--json", "--print").stdout)
    line = json.dumps(report["policy"], separators=(",", ":"), sort_keys=True)
    assert report["policy_digest"] == hashlib.sha256(line.encode()).hexdigest()
    assert report["policy_digest"] in bailiff("check", "eval", "--json").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings(check, encoding):
    text = "version: 1\r\nfiles:\r\n  read: /no/é\r\n".encode(encoding)
    assert effective(check(text, "--json", "--print"))["files"] == {"read": ["/no/é"]}


def test_json_with_surrogate_pairs(check):
    files = {"read": ["/no/😀a", "/no/\\\\ud83d"]}
    text = json.dumps({"version": 1, "files": files})
    assert effective(check(text, "--json", "--print"))["files"] == files


def rules(count):
    return V + "files:\n  read:\n" + "".join(f"  - /no/{i}\n" for i in range(count))


def test_first_and_last_rule_hold_at_the_limit(bailiff, check):
    assert check(rules(20000)).returncode == 0
    for number, status in (0, 0), (19999, 0), (20000, 1):
        assert bailiff("why", "-p", "p.yaml", "read", f"/no/{number}").returncode == status


EXCESSES = {
    "20000 rules": rules(20001),
    "4 MiB for": V + "#" * (4 << 20),
    "nested": V + "files: " + "[" * 100000,
    "aliases": V + "a0: &a0 x\n" + "".join(
        f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
    "for a value": V + "files: {read: $A25}\nvars:\n  A0: /a\n" + "".join(
        f"  A{i + 1}: $A{i}$A{i}\n" for i in range(25)),
    "4095 bytes": V + "files: {read: " + "/a" * 2048 + "}",
    "%TAG": "".join(f"%TAG !t{i}! x\n" for i in range(200000)),
    "NUL": V + "\0",
}


@pytest.mark.parametrize("words", EXCESSES)
def test_excess_is_refused_quickly(check, words):
    start = time.monotonic()
    result = check(EXCESSES[words])
    assert time.monotonic() - start < 5
    assert result.returncode == 1
    assert result.stderr.startswith("bailiff: p.yaml:") and words in result.stderr


def test_pipes_are_read_but_not_for_ever(bailiff, tmp_path):
    assert bailiff("check", "/dev/stdin", input=V).returncode == 0
    assert "4 MiB" in bailiff("check", "/dev/zero").stderr
    os.mkfifo(tmp_path / "fifo")
    result = bailiff("check", "./fifo")
    assert result.returncode == 2
    assert "did not end" in result.stderr
