"""`bailiff check`: finding policies, merging them, and refusing what is too much."""

import hashlib
import json
import os
import re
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


@pytest.mark.parametrize("var", ["TYPO=/a", "HOME=a", "TMPDIR=a", "A=", "A", "=a"])
def test_bad_var_is_wrong_usage(check, var):
    result = check(V + "vars: {A: /a}\n", "--var", var)
    assert result.returncode == 2
    assert "--var" in result.stderr


# Each has its weak rule as <KEY TARGET>, so that a reason can be added to it.
WEAK = [
    ("process: {allow: <name mount>}", "stop being a boundary"),
    ("process: {capabilities: <name Cap_Sys_Admin>}", "CAP_SYS_ADMIN"),
    ("files: {write: <path /etc/cron.d>}", "host relies on"),
    ("files: {write: <path /usr/local/bin/*>}", "host relies on"),
    ("files: {write: <path $USER_HOME/.bashrc>}", "host relies on"),
    ("files: {write: <path /etc/resolv.conf>}", "host relies on"),
    ("files: {write: <path /run/systemd/resolve>}", "host relies on"),
    ("files: {write: <path /run/NetworkManager/resolv.conf>}", "host relies on"),
    ("files: {write: <path /run/resolvconf>}", "host relies on"),
    ("files: {write: <path /srv>}", "shared files"),
    ("files: {write: <path /home/someone/.npm>}", "shared files"),
    ("files: {read: <path />}", "every file"),
    ("files: {read: <path /etc>}", "credentials in reach, such as /etc/shadow"),
    ("files: {read: <path $USER_HOME>}", "credentials in reach"),
    ("files: {read: <path /home>}", "credentials in reach"),
    ("files: {read: <path /home/someone/.config>}", "/home/someone/.config/gcloud"),
    ("files: {read: <path /no/deploy/id_ed25519>}", "credentials in reach"),
    ("files: {read: <path /no/tls/*.key>}", "credentials in reach"),
    ("files: {read: <path $WORKDIR>}", "/.env"),
    ("env: {keep: <name GITHUB_TOKEN>}", "looks like a secret"),
    ("env: {keep: <name MY_DB_PASSWORD>}", "looks like a secret"),
    ("env: {keep: <name AWS_*>}", "AWS_SECRET_ACCESS_KEY"),
    ("network: {allow: <address 0.0.0.0/0:443>}", "every address"),
    ("network: {allow: <address *:443>}", "every name"),
    ("network: {allow: <address **.test>}", "top-level domain"),
    ("network: {allow: <address metadata.google.internal:80>}", "metadata"),
    ("network: {allow: <address a.b.test:443>, deny: '*.b.test'}", "never match"),
    ("network: {allow: <address 10.0.0.0/8>}", "broad range"),
    ("network: {allow: <address [2000::/3]:443>}", "broad range"),
    ("network: {allow: <address 169.254.0.0/16>}", "169.254.169.254, a cloud's metadata"),
    ("network: {allow: <address [fd00:ec2::254]:80>}", "metadata"),
    ("network: {unix: <path /no/docker.sock>}", "container engine"),
    ("network: {unix: <path /run/systemd/private>}", "service manager"),
    ("network: {unix: <path /run/systemd/resolve/io.systemd.Resolve>}", "resolver's socket"),
    ("network: {unix: <path /run/user>}", "/run/user/0/bus"),
    ("exec: {deny: <path $WORKDIR/wget>}", "applets"),
    ("{files: {write: <path /no/out>}, exec: {allow: /no/out/bin/*}}", "writable and executable"),
    ("{files: {write: /no/*/out}, exec: {libraries: <path /no>}}", "writable and executable"),
    ("files: {read: <path /no/a/b>, deny: /no/a}", 'never match: "files.deny: /no/a" at p.yaml:2'),
    ("files: {write: <path /no/a/*>, read_only: /no}", "never match"),
    ("exec: {allow: <path /no/a>, deny: /no}", "never match"),
    ("files: {read: <path /run/bailiff/a>}", "never match"),
    ("files: {read: <path /proc/1/environ>}", "/proc/self"),
    ("files: {deny: <path $HOME/.ssh>}", "private one"),
    ("files: {deny: <path /no/cafe\u0301>}", "NFD"),
    ("files: {read: <path /dev/sda>}", "devices"),
    ("files: {deny: <path /no/a, except: /no>}", "never match"),
    ("files: {deny: <path /no/a, except: /b>}", "outside the rule"),
    ("{files: {read: $WORKDIR/busybox, deny: <path $WORKDIR/{a,wget}>}}", "through a link"),
    ("network: {allow: <address 192.0.2.1:80>, deny: 192.0.2.0/24}", "never match"),
]


@pytest.mark.parametrize("grant, words", WEAK)
def test_weak_rules_warn_until_acknowledged(check, tmp_path, grant, words):
    def policy(more):
        text = re.sub(r"<(\w+) (.*?)(, except: .*)?>", rf"{{\1: '\2'\3{more}}}", grant)
        return "{version: 1,\n" + (text[1:] if text[0] == "{" else text + "}")

    (tmp_path / "wget").symlink_to("busybox")
    (tmp_path / "busybox").touch()
    (tmp_path / ".env").touch()
    result = check(policy(""))
    assert result.returncode == 0
    assert any(line.startswith("bailiff: warning: p.yaml:2:") and words in line
               and line.endswith('or say why with "because"')
               for line in result.stderr.splitlines()), result.stderr
    assert check(policy(""), "--strict").returncode == 1
    accepted = check(policy(", because: we must"), "--strict")
    assert accepted.returncode == 0, accepted.stderr
    assert words in accepted.stderr and "accepted because: we must" in accepted.stderr


@pytest.mark.parametrize("text", [
    "files: {write: [/srv/job, /var/log/job, /usr/src/app, $TMPDIR, /dev/null]}",
    "files: {read: [/etc/job, $USER_HOME/data, $WORKDIR/.env.example]}",
    "{files: {write: [$WORKDIR/a, $HOME]}, exec: {allow: [$WORKDIR, $HOME]}}",
    "{files: {write: /no/a, read_only: /no/a/bin}, exec: {allow: /no/a/bin}}",
    "files: {read: /no/a, deny: {path: /no, except: /no/a/b}}",
    "files: {read: /no/b, deny: /no/b/a, read_only: /no}",
    "{extends: no-credentials, files: {read: $USER_HOME/.kube}}",
    "network: {allow: 169.254.0.0/16, deny: [169.254.169.254, 169.254.170.0/24]}",
    "network: {allow: 192.0.2.0/24, deny: ['192.0.2.0/25', '192.0.2.0/24:22']}",
    "network: {allow: [a.test, '*.cdn.test:443'], deny: ['a.test:22', b.cdn.test]}",
    "env: {keep: [PATH, 'LC_*', TOKEN_FILE, PWD]}",
])
def test_sound_rules_draw_no_warning(check, text):
    result = check("{version: 1,\n" + (text[1:] if text[0] == "{" else text + "}"), "--strict")
    assert (result.returncode, result.stderr) == (0, "")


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
    assert policy["limits"] == {"pids": "2", "cpus": "2", "tmp": "none"}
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


@pytest.mark.parametrize("holds", ["nothing", ".git"])
def test_printed_policy_has_origins_and_the_same_digest(bailiff, tmp_path, holds):
    # A policy in the working directory would gain the rule that protects it.
    work = tmp_path / "work"
    (work / holds).mkdir(parents=True)
    printed = bailiff("check", "eval", "--print", cwd=work).stdout
    assert "# <shipped>/base.yaml:" in printed
    (tmp_path / "p.yaml").write_text(printed)
    report = json.loads(bailiff("check", "../p.yaml", "--json", "--print", cwd=work).stdout)
    line = json.dumps(report["policy"], separators=(",", ":"), sort_keys=True)
    assert report["policy_digest"] == hashlib.sha256(line.encode()).hexdigest()
    assert report["policy_digest"] in bailiff("check", "eval", "--json", cwd=work).stdout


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


@pytest.mark.parametrize("domain", ["cluster.test", "*.svc.a.test", "a.svc.b:80", "a.svc", "a b"])
def test_a_pods_domain_must_be_one(check, domain):
    done = check(V, "--var", f"POD_DOMAIN={domain}")
    assert done.returncode and "as in default.svc.cluster.local" in done.stderr


@pytest.mark.parametrize("settings, policy, status, said", [
    ("containers: {choices: [POLICY]}", "network: {allow: db.$POD_DOMAIN}", 0, "s.yaml: valid"),
    ("containers: {choices: [POLICY]}", "network: {lisen: 1}", 1, 'p.yaml:2:11: unknown key'),
    ("containers: {policy: POLICY}", "extends: eval", 1, "$WORKDIR is empty"),
    ("containers: {policy: absent}", "", 1, 'no policy "absent"'),
    ("retain_sise: 1G", "", 1, 's.yaml:1:1: unknown key "retain_sise"'),
])
def test_settings_and_their_policies(bailiff, tmp_path, settings, policy, status, said):
    (tmp_path / "p.yaml").write_text(V + policy)
    (tmp_path / "s.yaml").write_text(settings.replace("POLICY", str(tmp_path / "p.yaml")))
    done = bailiff("check", "--config", "s.yaml")
    assert done.returncode == status and said in done.stdout + done.stderr, done.stderr
    assert bailiff("check", "--config", "s.yaml", "eval").returncode == 2
