"""`bailiff replay`, over made-up runs."""

import json
import os
import pty
import subprocess

import pytest

from conftest import BINARY
from logbook import schema
from runlog import GIT_RULE, REFUSED_FIRST, Log, allowed, loss, op, policy_record, with_git_rule

# Ten million take minutes to write: BAILIFF_RECORDS=10000000
RECORDS = int(os.environ.get("BAILIFF_RECORDS", 400000))
CASELESS = {"rule": "case-insensitive"}


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "state")


@pytest.fixture
def replay(bailiff, log, tmp_path):
    def run(policy, *args, text=False):
        (tmp_path / "p.yaml").write_text("version: 1\n" + policy)
        done = bailiff("replay", "--state-dir", log.state, "-p", "p.yaml",
                       *(args or ["--sandbox", "a"]), *["--json"] * (not text))
        return done if text or not done.stdout else {"status": done.returncode,
                                                     **json.loads(done.stdout)}

    return run


def targets(findings):
    return [(finding["action"], finding["target"]) for finding in findings]


def test_each_outcome(log, replay):
    log.run("a", allowed("read /no/kept"), allowed("read /no/gone", count=3), "read /no/gone",
            "read /no/audited", op("read /no/opened", verdict="DENIED"), allowed("read /no/hush"),
            op("read /no/still", verdict="DENIED"))
    policy = ("files:\n  read:\n  - /no/{kept,audited,opened}\n  - /no/unused\n"
              "audit: {quiet: /no/hush}\nprocess: {allow: perf}")
    report = replay(policy)
    assert (report["status"], report["operations"], report["complete"]) == (1, 9, True)
    assert report["would_deny"] == [{
        "type": "file", "action": "read", "target": "/no/gone", "count": 4, "rule": "default",
        "allow_with": "files.read: /no/gone", "sandbox": "a"}]
    assert targets(report["newly_allowed"]) == [("read", "/no/audited"), ("read", "/no/opened")]
    assert targets(report["would_deny_quietly"]) == [("read", "/no/hush")]
    assert [(use["rule"], use["line"]) for use in report["unused"]] == [
        ("files.read: /no/unused", 5), ("process.allow: perf", 7)]
    text = replay(policy, text=True).stdout
    assert "/no/gone (4 times)" in text and "p.yaml:5: files.read: /no/unused" in text
    assert replay(policy.replace("unused", "gone"))["status"] == 0


PIN = "exec: {allow: {path: /no/a, sha256: " + "61" * 32 + "}}"
ENV = "files: {write: /no, deny: {path: '**/.env', only: files}}"


@pytest.mark.parametrize("event, fields, policy, rule", [
    ("list /no/", {}, "files: {list: /no}", None),
    ("watch /no/", {}, "files: {list: /no}", None),
    ("read /no/a", {}, "files: {list: /no}", "default"),
    ("chmod /no/a", {}, "files: {write: /no, read_only: /no/a}", "files.read_only: /no/a"),
    ("create /no/.env/", {}, ENV, None),
    ("create /no/.env", {}, ENV, "files.deny: **/.env"),
    ("rename /no/a -> /no/b", {}, "files: {write: /no/a}", "default"),
    ("link /no/a -> /no/b", {}, "files: {write: /no/b}", "default"),
    ("rename /no/a/ -> /no/b", {}, ENV, None),
    ("rename /no/a/ -> /no/b", {}, "files: {write: /no, deny: /no/a/x}", "protected-beneath"),
    ("map /no/a", {}, "exec: {libraries: /no}", None),
    ("exec /no/a", {}, "exec: {libraries: /no}", "default"),
    ("exec /no/a", {"exec": {"sha256": b"a" * 32}}, PIN, None),
    ("exec /no/a", {"exec": {"sha256": b"b" * 32}}, PIN, "digest-mismatch"),
    ("exec /no/a", {}, PIN, "digest-unknown"),
    ("exec memfd:a", {"rule": "memfd"}, "process: {allow: memfd-exec}", None),
    ("exec memfd:a", {"rule": "process.allow", "verdict": "ALLOWED"}, "", "memfd"),
    ("read /dev/vda", {}, "files: {read: /dev}", "device"),
    ("read /dev/vda", {}, "files: {read: /dev}\nprocess: {allow: devices}", None),
    ("read /no/a", CASELESS, "files: {read: /no}", "case-insensitive"),
    ("read /no/a", CASELESS, "files: {read: /no}\nprocess: {allow: case-insensitive}", None),
    ("read /no/a", CASELESS, "process: {allow: case-insensitive}", "default"),
    ("connect /no/a", CASELESS, "network: {unix: /no/a}", "case-insensitive"),
    ("connect 192.0.2.1:80", {}, "network: {allow: 192.0.2.0/24}", None),
    ("send 192.0.2.1:80", {"protocol": "udp"}, "network: {allow: 192.0.2.0/24}", "default"),
    ("send [2001:db8::1]", {"protocol": "icmp"}, "network: {allow: 'icmp://[::/0]'}", None),
    ("accept 192.0.2.1:999 -> 192.0.2.2:80", {}, "network: {listen: 80}", None),
    ("accept 192.0.2.1:999 -> 192.0.2.2:80", {}, "network: {listen: 80, deny: 192.0.2.1}",
     "network.deny: 192.0.2.1"),
    ("resolve a.b.test", {}, "network: {allow: '*.b.test:443'}", None),
    ("resolve b.test", {}, "network: {allow: '*.b.test:443'}", "default"),
    ("resolve a.test.corp.test", {}, "network: {allow: a.test}", None),
    ("resolve a.test.other.test", {}, "network: {allow: a.test}", "default"),
    ("resolve cdn.test", {"name": b"a.test"}, "network: {allow: a.test}", None),
    ("connect 192.0.2.1:443", {"name": b"a.test"}, "network: {allow: 'a.test:443'}", None),
    ("connect 192.0.2.1:80", {"name": b"a.test"}, "network: {allow: 'a.test:443'}", "default"),
    ("connect 192.0.2.1:443", {}, "network: {allow: 'a.test:443'}", "default"),
    ("connect 192.0.2.1:443", {"name": b"a.test"}, "network: {allow: a.test, deny: 192.0.2.1}",
     "network.deny: 192.0.2.1"),
    ("connect /no/socket", {}, "network: {unix: /no}", None),
    ("connect @a\0b", {}, "network: {unix: '@a'}", "default"),
    ("connect 127.0.0.1:80", {"rule": "own-socket", "verdict": "ALLOWED"}, "", None),
    ("read /dev/pts/3", {"rule": "foreign-terminal"}, "files: {read: /}", "foreign-terminal"),
    ("signal 1", {}, "", "default"),
    ("capability chown", {}, "process: {capabilities: chown}", None),
    ("capability chown", {}, "", "default"),
    ("capability sys_chroot", {}, "process: {allow: chroot}", None),
    ("capability sys_admin", {"quiet": True}, "", None),
    ("use mount", {}, "process: {allow: chroot}", "default"),
])
def test_judges_as_the_kernel_would(log, replay, event, fields, policy, rule):
    log.run("a", op(event, **fields))
    report = replay(policy)
    assert [finding["rule"] for finding in report["would_deny"]] == [rule] * bool(rule)
    assert report["status"] == bool(rule)


def test_variables_are_each_runs_own(log, replay):
    for name in "ab":
        log.run(name, f"read /no/{name}/file", f"read /no/tasks-{name}/1", "connect 192.0.2.9:80",
                WORKDIR=f"/no/{name}", TASKS=f"/no/tasks-{name}", HOST="192.0.2.1", OTHER="x",
                labels={"suite": "s"})
    log.run("c", "read /no/c", labels={"suite": "other"})
    policy = ("vars: {TASKS: /no/x, HOST: 192.0.2.9}\nfiles: {read: [$WORKDIR, $TASKS]}\n"
              "network: {allow: $HOST}")
    for choice in ["--sandbox", "a", "b"], ["--label", "suite=s"]:
        report = replay(policy, *choice)
        assert (report["status"], report["runs"]) == (0, 2)
    report = replay(policy, "--sandbox", "a", "--sandbox", "id-2", "--var", "TASKS=/no/tasks-a")
    assert targets(report["would_deny"]) == [("read", "/no/tasks-b/1")]


def test_a_piped_policy_serves_every_run(bailiff, log):
    for name in "ab":
        log.run(name, f"read /no/{name}/file", WORKDIR=f"/no/{name}")
    done = bailiff("replay", "--state-dir", log.state, "-p", "/dev/stdin", "--sandbox", "a", "b",
                   input="version: 1\nfiles: {read: $WORKDIR}")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_rule_on_tmp_does_not_cover_a_directory_that_was_kept(log, replay):
    log.run("a", allowed("write /tmp/scratch"), allowed("write /tmp/gone-job/a"),
            WORKDIR="/tmp/gone-job")
    assert targets(replay("extends: base")["would_deny"]) == [("write", "/tmp/gone-job/a")]
    assert replay("extends: eval")["status"] == 0


@pytest.mark.parametrize("events, policy, words", [
    ([lambda: loss(7)], {}, "a lost 7 events"),
    ([lambda: loss(0)], {}, "unknown number"),
    ([lambda: schema().Event(type="loss", action="gap")], {}, "a had a gap in coverage"),
    ([], {"audit": {"files": "none"}}, "audit.files: none"),
    ([lambda: op("teleport /no/a")], {}, "could not be judged"),
])
def test_an_incomplete_record_is_no_pass(log, replay, events, policy, words):
    log.run("a", *[make() for make in events], policy=policy)
    done = replay("", text=True)
    assert done.returncode == 2
    assert words in done.stderr and "incomplete" in done.stdout


def test_trouble(bailiff, log, replay):
    log.run("a")
    assert "no sandbox has the name" in replay("", "--sandbox", "b").stderr
    assert "has those labels" in replay("", "--label", "a=b").stderr
    invalid = replay("files: {wirte: /a}")
    assert (invalid.returncode, invalid.stderr.split()[1]) == (2, "p.yaml:2:9:")
    for args in ["-p", "eval"], ["--sandbox", "a"], ["-p", "eval", "--label", "a"]:
        assert bailiff("replay", "--state-dir", log.state, *args).returncode == 2


def test_a_gap_of_the_hosts_counts_for_the_runs_that_were_live(log, replay):
    log.run("before")
    log.start("a")
    log.append([schema().Event(type="agent", action="gap").SerializeToString()])
    log.end("a")
    assert (replay("")["status"], replay("", "--sandbox", "before")["status"]) == (2, 0)


def test_a_reload_does_not_pass_for_a_start_that_is_gone(log, replay):
    reload = schema().Event(type="sandbox", action="reload", start={"mode": "audit"})
    log.append([log.pack("a", reload)])
    log.end("a")
    done = replay("", text=True)
    assert done.returncode == 2 and "no longer has the start" in done.stderr


def test_a_reload_changes_the_variables_from_then_on(log, replay):
    log.run("a", allowed("read /no/one/a"), policy_record("reload", DATA="/no/two"),
            allowed("read /no/two/a"), allowed("read /no/one/late"), DATA="/no/one")
    assert targets(replay("files: {read: $DATA}")["would_deny"]) == [("read", "/no/one/late")]


def test_a_reload_that_stops_the_record_of_files_is_no_pass(log, replay):
    log.run("a", policy_record("reload", {"audit": {"files": "none"}}))
    report = replay("")
    assert (report["status"], report["complete"]) == (2, False)


def test_a_value_that_was_given_wins_over_a_default(log, replay):
    log.run("a", allowed("connect 192.0.2.1:80"), HOST="192.0.2.1", given=["HOST"])
    assert replay("vars: {HOST: 192.0.2.9}\nnetwork: {allow: $HOST}")["status"] == 0


def test_a_masked_value_is_asked_for_only_if_a_rule_needs_it(log, replay):
    log.run("a", allowed("read /no/x"), TOKEN="[redacted]", given=["TOKEN"])
    report = replay("files: {read: /no}\nenv: {set: {A: $TOKEN}}")
    assert (report["status"], report["warnings"]) == (0, [])
    policy = "files: {read: /no, deny: /no/$TOKEN}"
    report = replay(policy)
    assert report["status"] == 2 and "$TOKEN" in report["warnings"][0]
    assert replay(policy, "--sandbox", "a", "--var", "TOKEN=x")["status"] == 1
    assert "is masked" in replay(policy, "--sandbox", "a", "--var", "TOKEN=[redacted]").stderr


def test_rules_that_bailiff_added_to_a_run_hold_for_any_policy(log, replay):
    log.run("a", op("write /no/job/.git/config", rule=GIT_RULE), "use perf", **with_git_rule())
    log.run("b", allowed("write /no/job/.git/config"), "use perf")
    log.run("c", allowed("write /no/job/.git/config"), **with_git_rule(exempt=["/no/job/.git"]))
    policy = "process: {allow: perf}\nfiles:\n  write: $WORKDIR\n"
    report = replay(policy, "--sandbox", "a", "b", "c")
    assert [(each["rule"], each["count"]) for each in report["would_deny"]] == [(GIT_RULE, 2)]
    assert report["unused"] == []
    report = replay(policy + "  exempt: $WORKDIR/.git", "--sandbox", "a", "b", "c")
    assert (report["status"], report["unused"]) == (0, [])


def test_what_a_credentials_link_led_to_stays_denied(log, replay):
    rule = "files.deny: **/.env"
    deny = {"path": ["**/.env", "/no/job/settings"], "only": "files", "unless": "made"}
    log.run("a", op("read /no/job/settings", rule=rule), policy={"files": {"deny": [deny]}},
            rules=[rule])
    assert [each["rule"] for each in replay("extends: eval")["would_deny"]] == [rule]
    assert replay("files: {read: $WORKDIR}")["status"] == 0


@pytest.mark.parametrize("events, denied", [
    (["read /no/.env"], ["/no/.env"]),
    (["create /no/.env", "read /no/.env", "rename /no/.env -> /no/.env.old"], []),
    (["create /no/a", "rename /no/a -> /no/.env", "read /no/.env"], []),
    (["rename /no/.env -> /no/.env.old"], ["/no/.env"]),
    (["create /no/a/.env", "rename /no/a/ -> /no/b", "read /no/b/.env"], []),
    (["create /no/.ssh/", "create /no/.ssh/key", "read /no/.ssh/key"], []),
    (["create /no/.ssh/authorized_keys"], ["/no/.ssh/authorized_keys"]),
])
def test_what_a_run_made_is_known_whatever_its_policy_was(log, replay, events, denied):
    log.run("a", *map(allowed, events))
    report = replay("extends: no-credentials\nfiles: {write: /no}")
    assert [finding["target"] for finding in report["would_deny"]] == denied


def test_a_new_name_does_not_make_a_credential_the_runs_own(log, replay):
    log.run("a", op("rename /no/.env -> /no/.env.old", verdict="DENIED", made=True,
                    rule="files.deny: **/.env"))
    assert replay("extends: no-credentials\nfiles: {write: /no}")["newly_allowed"] == []


def test_quiet_for_writes_leaves_reads_loud(log, replay):
    log.run("a", allowed("write /no/a"), allowed("read /no/a"))
    report = replay("audit: {quiet: {path: /no, only: writes}}")
    assert targets(report["would_deny_quietly"]) == [("write", "/no/a")]
    assert targets(report["would_deny"]) == [("read", "/no/a")]


def test_what_the_kernel_refused_cannot_break(log, replay):
    log.run("a", op("read /no/a", detail=REFUSED_FIRST))
    assert replay("")["status"] == 0


def test_leave_to_ignore_case_is_never_called_unused(log, replay):
    log.run("a", allowed("read /no/a"))
    assert replay("files: {read: /no}\nprocess: {allow: case-insensitive}")["unused"] == []


def test_a_workloads_text_is_inert(log, replay):
    log.run("a", "read /no/\x1b[2J\n\udcff", op("connect x", protocol="\x1b", rule="\x1b"))
    text = replay("", text=True).stdout
    assert r"/no/\x1b[2J\x0a\xff" in text and "\x1b" not in text
    assert "target_base64" in replay("")["would_deny"][0]


def measure(state, stderr=None):
    """The report, the CPU seconds and the peak memory in KiB."""
    # wait4() counts this process's memory too, so look while the report fills the pipe.
    command = [BINARY, "replay", "--state-dir", state, "-p", "eval", "--sandbox", "a", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr) as process:
        first = process.stdout.read(1)
        status = open(f"/proc/{process.pid}/status").read()
        report = json.loads(first + process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return report, usage.ru_utime + usage.ru_stime, int(status.split("VmHWM:")[1].split()[0])


def test_time_is_linear_and_memory_flat(tmp_path):
    figures = []
    for count in RECORDS // 10, RECORDS:
        log = Log(tmp_path / str(count))
        log.start("a")
        good, bad = (log.pack("a", allowed(f"read {top}/########")) for top in ("/usr", "/no"))
        log.append((bad if i % 2 else good).replace(b"########", b"%08d" % i) for i in range(count))
        log.end("a")
        screen, terminal = pty.openpty()
        report, seconds, memory = measure(log.state, terminal)
        assert (report["operations"], report["totals"]["would_deny"]) == (count, count // 2)
        os.set_blocking(screen, False)
        assert b"reading: " in os.read(screen, 4096)
        figures.append((seconds, memory))
        os.close(screen)
        os.close(terminal)
        log.path.unlink()
    print(figures)
    assert figures[1][0] < 15 * figures[0][0]
    assert figures[1][1] < figures[0][1] + 2048
