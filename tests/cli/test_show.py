"""bailiff show, on logs that are made and signed here."""

import base64
import fcntl
import json
import os
import pty
import random
import shutil
import struct
import subprocess
import termios
import time

import pytest

from conftest import BINARY
from logbook import HOSTILE, ROOT, schema
from sealed import Host, read_frames, root, write_frames

SH, CAT = b"/usr/bin/dash", b"/usr/bin/cat"
FIRST = 99  # process 1 of the sandbox


class Runs(Host):
    """Its calls are about the sandbox `job`, and its log may have several segments."""

    def __init__(self, state):
        super().__init__(state)
        self.segments, self.starts = [], {}

    def start(self, box="job", **fields):
        super().start(box, **fields)
        self.starts[box] = schema().Event.FromString(self.records[-1])

    def did(self, pid, ppid, exe, target="/secret", command=0, **fields):
        actor = {"pid": pid, "ppid": ppid, "exe": exe, "command_id": command}
        self.decide("job", os.fsencode(target), actor=actor, **fields)

    def ran(self, pid, ppid, exe, *args, **fields):
        self.did(pid, ppid, exe, exe, **{
            "type": "exec", "action": "exec", "verdict": "ALLOWED", "rule": "exec.allow: /usr",
            "exec": {"args": [b"name", *map(os.fsencode, args)]}, **fields})

    def allowed(self, action, target, **fields):
        self.did(100, FIRST, SH, target, **{"action": action, "verdict": "ALLOWED", **fields})

    def seal(self):
        note = super().seal()
        for number, frames in enumerate([*self.segments, self.frames], 1):
            write_frames(self.path(number), frames)
        (self.state / "checkpoint").write_bytes(note)

    def path(self, number=1):
        return self.state / f"log/{number:010}.log"

    def rotate(self):
        self.seal()
        self.segments.append(self.frames)
        size, frontier, first = len(self.records), [], 0
        for bit in reversed(range(size.bit_length())):
            if size >> bit & 1:
                frontier.append(root(self.records[first:first + 2**bit]))
                first += 2**bit
        live = [{"start": self.starts[box], "sandbox_seq": self.chains[box][0], "totals": {},
                 "records_digest": self.chains[box][1]} for box in self.live]
        self.frames = [schema().Frame(header={
            "version": 1, "log_id": self.log_id, "number": len(self.segments) + 1,
            "first_seq": size + 1, "frontier": frontier, "live": live})]

    def finish(self, **fields):
        self.end("job", **fields)
        self.seal()

    def show(self, *flags, name="job", status=0):
        done = subprocess.run([BINARY, "show", "--state-dir", self.state, *flags, name],
                              capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if "--json" in flags else done.stdout


@pytest.fixture
def log(tmp_path):
    runs = Runs(tmp_path / "state")
    runs.start(caller={"user": b"ada", "job": b"https://ci.example.com/7"}, host="host.test",
               rules=["exec.allow: /usr", "network.allow: unused.test:443", "files.deny: /secret",
                      "network.requests: POST https://api.test/v1"],
               policy={"secrets": {"KEY": {}, "SPARE": {}}}, kept=[b"/tmp/work"],
               vars=[{"key": "WORKDIR", "value": b"/tmp/work"}])
    runs.ran(100, FIRST, SH, "-c", "the script")
    return runs


def tree(run):
    """A line for each process, with the targets that it was denied."""
    return ["  " * each["depth"] + " ".join([
        str(each["pid"]), each["kind"], os.path.basename(each.get("exe", "?")),
        *["orphan"] * each.get("orphan", 0),
        *(run["denials"][link["denial"]]["target"] for link in each["denials"])])
        for each in run["processes"]]


def kinds(run):
    return [problem["kind"] for problem in run["problems"]]


def on_terminal(log, rows, columns):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    subprocess.run([BINARY, "show", "--state-dir", log.state, "job"], stdout=theirs, check=True,
                   env={"NO_COLOR": "1"}, timeout=60)
    os.write(theirs, b"\0")
    text = b""
    while not text.endswith(b"\0"):
        text += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    return text[:-1].decode().splitlines()


def test_one_screen_tells_the_whole_run(log):
    log.ran(101, 100, CAT, "/secret")
    log.did(101, 100, CAT, count=3)
    log.allowed("connect", "192.0.2.1:443", type="net", protocol="tcp", name=b"api.test")
    log.allowed("request", "POST https://api.test/v1", type="http", name=b"api.test",
                http={"status": 200, "bytes_sent": 5, "secret": "KEY"})
    log.allowed("create", "/tmp/work/out")
    log.finish(status=3, resources={"cpu_ms": 1500, "memory_peak_bytes": 3 << 20})
    assert log.show().splitlines() == [
        "job exited with status 3 after 7.0 s; 3 operations denied",
        "Id       job",
        f"Started  {log.show('--json')['started'][:19]}Z on host.test by ada, for "
        "https://ci.example.com/7",
        "Policy   strict, as uid 1000",
        "Used     1.5 s of CPU, 3.0 MiB at most",
        "Record   the 8 records read are as signed by the key in host.pub",
        "",
        "Processes",
        "  100 dash -c 'the script'",
        "    101 cat /secret",
        "      ! denied read /secret (3 times)",
        "        allow with files.read: /secret",
        "",
        "Reached  api.test:443",
        "         POST https://api.test/v1: status 200, 5 bytes sent",
        "Secrets  KEY, sent to api.test",
        "Changed  created   /tmp/work/out",
    ]


@pytest.mark.parametrize("records, expected", [
    pytest.param([(101, 100, SH, "/a"), (102, 101, CAT)],
                 ["  101 fork dash /a", "    102 exec cat"], id="a fork with no exec"),
    pytest.param([(102, 101, CAT), (102, 101, CAT, "/a")],
                 ["101 unseen ?", "  102 exec cat /a"], id="a parent with no record"),
    pytest.param([(102, 101, CAT), (101, 100, SH, "/a")],
                 ["  101 fork dash /a", "    102 exec cat"], id="a parent that shows itself later"),
    pytest.param([(101, 100, CAT), (101, 100, CAT, "/a"), (101, 100, CAT), (101, 100, CAT, "/b")],
                 ["  101 exec cat /a", "  101 exec cat /b"], id="a pid reused by an exec"),
    pytest.param([(101, 100, CAT), (101, 100, SH, "/a")],
                 ["  101 exec cat", "  101 fork dash /a"], id="a pid reused by a fork"),
    pytest.param([(101, 100, SH), (102, 101, SH), (101, 102, SH, "/a"), (103, 101, CAT)],
                 ["  101 exec dash", "    102 exec dash", "      101 fork dash /a",
                  "        103 exec cat"], id="a pid reused by its own grandchild"),
    pytest.param([(102, 101, SH), (101, 102, SH, "/a")],
                 ["101 fork dash /a", "  102 exec dash"], id="no cycle"),
    pytest.param([(101, 100, SH), (101, FIRST, SH, "/a"), (101, FIRST, CAT), (105, FIRST, CAT)],
                 ["  101 exec dash orphan /a", "  101 exec cat orphan", "105 exec cat orphan"],
                 id="orphans"),
])
def test_the_tree(log, records, expected):
    for record in records:
        (log.ran if len(record) == 3 else log.did)(*record)
    log.finish()
    assert tree(log.show("--json")) == ["100 exec dash", *expected]


def test_only_an_exec_that_went_ahead_starts_a_program(log):
    log.did(101, 100, SH, "/tmp/work/out", action="create", verdict="ALLOWED")
    log.did(101, 100, SH, "/x.sh", type="exec", action="exec", verdict="ALLOWED",
            exec={"interpreter": SH})
    log.ran(101, 100, SH, exec={"script": b"/x.sh"})
    log.did(102, 100, SH, "/nc", type="exec", action="exec", exec={"args": [b"nc"]})
    log.did(103, 100, SH, "/opt/nc", type="exec", action="exec", verdict="WOULD_DENY",
            exec={"args": [b"nc"]})
    log.did(103, 100, b"/opt/nc", "/a", verdict="WOULD_DENY")
    log.ran(201, 200, CAT, command=5)
    log.finish()
    run = log.show("--json")
    assert tree(run) == ["100 exec dash", "  101 exec dash", "  102 fork dash /nc",
                         "  103 exec nc /opt/nc /a", "201 exec cat"]
    assert run["changed_files"][0]["process"] == run["processes"][1]["id"]


@pytest.mark.parametrize("seed", range(3))
def test_each_denial_is_under_its_true_ancestors_while_pids_are_reused(log, seed):
    chance = random.Random(seed)
    live, wanted = {100: ["the script"]}, {}
    for step in range(400):
        pid, free = chance.choice(list(live)), sorted(set(range(101, 112)) - set(live))
        childless = [each for each in live if each != 100 and
                     not any(line[:-1] == live[each] for line in live.values())]
        if chance.random() < 0.4 and childless or not free:
            del live[chance.choice(childless)]
            continue
        child = chance.choice(free)
        live[child] = wanted[f"/{step}"] = [*live[pid], f"step {step}"]
        log.ran(child, pid, SH, f"step {step}")
        log.did(child, pid, SH, f"/{step}")
    log.finish()
    run, lines = log.show("--json"), {None: []}
    for each in run["processes"]:
        lines[each["id"]] = [*lines[each["parent"]], each["args"][-1]]
    assert {each["target"]: lines[each["processes"][0]["process"]]
            for each in run["denials"]} == wanted


def test_a_flood_hides_neither_a_late_denial_nor_its_ancestors(log):
    log.ran(101, 100, b"/usr/bin/make")
    for pid in range(1000, 16000):
        log.ran(pid, 101, b"/opt/odd" if pid == 1300 else CAT)
    for number in range(10100):
        log.did(100, FIRST, SH, f"/noise/{number}")
    log.did(100, FIRST, SH, "192.0.2.9:22", type="net", action="connect", protocol="tcp")
    log.ran(102, 101, b"/usr/bin/cheat")
    log.did(102, 101, b"/usr/bin/cheat", rule="files.deny: /secret")
    log.finish()
    run = log.show("--json")
    assert "    102 exec cheat /secret" in tree(run) and not run["complete"]
    assert (len(run["processes"]), run["left_out"]["processes"]) == (10000, 5003)
    assert (len(run["denials"]), run["left_out"]["denials"], run["denied"]) == (10022, 80, 10102)
    timeline = run["timeline"]
    assert (sum(timeline["allowed"]), sum(timeline["denied"])) == (15003, 10102)
    assert len(timeline["denied"]) <= 120 and timeline["moments"][-1]["action"] == "end"

    assert "/opt/odd" in [each.get("target") for each in timeline["moments"]]
    assert "      1300 /opt/odd" in log.show().splitlines()

    lines = on_terminal(log, 24, 80)
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    place = lines.index("      102 cheat")
    assert "    101 make" in lines[:place] and lines[place + 1] == "        ! denied read /secret"
    assert "    ! denied connect 192.0.2.9:22" in lines
    denials = sum("! denied" in line for line in lines)
    listed = sum(line.split()[0].isdigit() for line in lines if line)
    assert lines[-2:] == [f"Left out {10102 - denials} denials (read), {15003 - listed} processes",
                          "See      bailiff show --all job"]


def test_a_flood_of_its_own_files_hides_no_change_elsewhere(log):
    for number in range(10001):
        log.allowed("create", f"/tmp/work/{number}")
    log.allowed("write", "/etc/motd")
    log.finish()
    text = log.show()
    assert "Changed  modified  /etc/motd" in text and "files, 1 other operation" in text


def test_a_file_that_was_there_before_is_never_taken_for_a_passing_one(log):
    for action in "remove", "create":
        log.allowed(action, "/srv/rc")
    log.allowed("rename", "/srv/a", destination=b"/srv/b")
    log.allowed("remove", "/srv/b")
    log.finish()
    run = log.show("--json")
    assert [(each["change"], "state_unsure" in each) for each in run["changed_files"]] == [
        ("modified", True), ("removed", False), ("removed", True)]
    assert "changed   /srv/rc (replaced or removed)" in log.show()


def test_the_routine_takes_no_line_from_the_telling(log):
    for number in range(50):
        log.did(100, FIRST, SH, f"/keys/{number}", rule="files.deny: /keys")
        log.allowed("connect", f"127.0.0.1:{number + 1}", type="net", protocol="tcp")
    log.did(100, FIRST, SH, "192.0.2.9:22", type="net", action="connect", protocol="tcp")
    for name in "api.test", "data.example.com":
        log.allowed("resolve", name, type="dns")
    log.allowed("connect", "192.0.2.1:443", type="net", protocol="tcp", name=b"api.test")
    log.finish()
    text = log.show()
    assert "! denied connect 192.0.2.9:22" in text and " denials (read), " in text
    assert "Reached  api.test:443\n         only looked up data.example.com\n         127." in text


def test_all_leaves_nothing_out(log):
    for number in range(60):
        log.ran(200 + number, 199 + number if number else 100, CAT, "x" * 200)
        log.did(200 + number, 199 + number if number else 100, CAT, f"/{'y' * 200}/{number}")
        log.allowed("write", f"/srv/{number}")
    log.finish()
    short, whole = log.show(), log.show("--all")
    assert len(short.splitlines()) <= 40 and "Left out" in short
    assert "allow with" not in short, "a shortened rule would allow something else"
    assert whole.count("allow with") == whole.count("modified") == 60 and "Left out" not in whole


def test_files_requests_and_grants(log):
    for action, target in [("create", "/tmp/work/new"), ("write", "/tmp/work/new"),
                           ("create", "/tmp/work/temp"), ("remove", "/tmp/work/temp"),
                           ("write", "/tmp/private"), ("write", "/dev/null"), ("read", "/etc/a")]:
        log.allowed(action, target)
    log.allowed("rename", "/srv/a", destination=b"/srv/b")
    log.did(100, FIRST, SH, "/etc/motd", action="write")
    rule = "network.requests: POST https://api.test/v1"
    log.allowed("connect", "192.0.2.1:443", type="net", protocol="tcp", name=b"api.test", rule=rule)
    log.allowed("request", "POST https://api.test/v1", type="http", name=b"api.test", rule=rule,
                count=2, http={"status": 200, "bytes_sent": 5, "secret": "KEY"})
    log.did(100, FIRST, SH, "192.0.2.9:22", type="net", action="connect", protocol="tcp")
    log.finish()
    run = log.show("--json")
    assert [(each["change"], each["path"]) for each in run["changed_files"]] == [
        ("created", "/tmp/work/new"), ("removed", "/srv/a"), ("modified", "/srv/b")]
    assert [each["path"] for each in run["maybe_changed_files"]] == ["/tmp/work/temp"]
    assert [(each["target"], each["address"]) for each in run["connections"]] == [
        ("api.test:443", "192.0.2.1:443")]
    assert [(each["count"], each["bytes_sent"]) for each in run["requests"]] == [(2, 10)]
    assert run["secrets"] == [{"name": "KEY", "host": "api.test", "count": 2}]
    assert {each["rule"]: each["uses"] for each in run["grants"]} == {
        "secrets: KEY": 2, "secrets: SPARE": 0, "exec.allow: /usr": 1, rule: 2,
        "network.allow: unused.test:443": 0}


def test_unrecorded_files_are_not_taken_for_none(log):
    log.start("other", policy={"audit": {"files": "none"}})
    log.end("other")
    log.seal()
    run = log.show("--json", name="other")
    assert not run["files_recorded"] and not run["complete"] and run["grants"][0]["uses"] is None
    assert "Changed  not recorded" in log.show(name="other")


def test_a_workloads_text_stays_text(tmp_path):
    log = Runs(tmp_path / "state")
    odd = HOSTILE.replace(b"\0", b"")
    log.start(labels=[{"key": "k", "value": odd}], caller={"user": odd, "job": odd})
    log.ran(100, FIRST, b"/" + odd, odd)
    log.did(100, FIRST, b"/" + odd, b"/" + odd)
    log.allowed("write", b"/" + odd)
    log.allowed("connect", b"@" + odd, type="net", protocol="unix")
    log.add("job", type="loss", action="gap", detail="\x1b[2J")
    log.finish()
    for flags in [], ["--all"], ["--json", "--all"]:
        done = subprocess.check_output([BINARY, "show", "--state-dir", log.state, *flags, "job"])
        assert done.decode().replace("\n", "").isprintable()
    assert log.show("--all").count(r"\xff\x0a") == 8
    run = log.show("--json")
    assert base64.b64decode(run["processes"][0]["args_base64"][1]) == odd
    assert base64.b64decode(run["denials"][0]["target_base64"]) == b"/" + odd


def alter(log, old, new, number=1):
    frames = read_frames(log.path(number))
    for frame in frames:
        if frame.event:
            frame.event = frame.event.replace(old, new)
    write_frames(log.path(number), frames)


def lose(log):
    log.add("job", type="loss", action="lost", count=2)
    log.finish()


def leave_a_gap(log):
    log.add("job", type="loss", action="gap", detail="a program was skipped")
    log.finish()


def hide_a_denial(log):
    log.did(100, FIRST, SH)
    log.finish()
    alter(log, b"\x50\x02", b"\x50\x01")


def cut_back(log):
    log.seal()
    before = log.path().read_bytes()
    log.did(100, FIRST, SH)
    log.finish()
    log.path().write_bytes(before)


def strip_the_checkpoint(log):
    log.finish()
    write_frames(log.path(), read_frames(log.path())[:-1])


def change_the_key(log):
    log.finish()
    shutil.copy(Host(log.state.with_name("other")).state / "host.pub", log.state)


def damage(log):
    log.did(100, FIRST, SH)
    log.finish()
    log.path().write_bytes(log.path().read_bytes().replace(b"B\x07/secret", b"B\x07/public"))


def drop_a_segment(log, number=2):
    log.rotate()
    log.allowed("read", "/etc/a")
    log.rotate()
    log.finish()
    log.path(number).unlink()


def leave_unsigned(log):
    strip_the_checkpoint(log)
    (log.state / "checkpoint").unlink()


def garble_the_key(log):
    log.finish()
    (log.state / "host.pub").write_text("no key\n")


def forget(log):
    log.live.clear()
    log.rotate()
    log.seal()


@pytest.mark.parametrize("spoil, problems, state, status", [
    (Runs.seal, ["live"], "verified", 0),
    (lose, ["lost"], "verified", 0),
    (leave_a_gap, ["gap"], "verified", 0),
    (forget, ["no-end"], "verified", 0),
    (drop_a_segment, ["missing"], "verified", 0),
    (lambda log: drop_a_segment(log, 1), ["missing"], "verified", 0),
    (leave_unsigned, ["unsigned"], "pending", 0),
    (garble_the_key, ["unsigned"], "unchecked", 0),
    (hide_a_denial, ["altered"], "failed", 2),
    (cut_back, ["altered", "live"], "failed", 2),
    (strip_the_checkpoint, ["altered"], "failed", 2),
    (change_the_key, ["altered"], "failed", 2),
    (damage, ["altered", "missing"], "failed", 2),
])
def test_an_incomplete_record_never_looks_clean(log, spoil, problems, state, status):
    spoil(log)
    run, text = log.show("--json", status=status), log.show(status=status)
    assert (kinds(run), run["verification"]["state"], run["complete"]) == (problems, state, False)
    assert run["by"]["user"] == "ada"
    assert text.splitlines()[0].endswith("no denial in an incomplete record")
    assert text.count("! Incomplete: ") == len(problems) and "Reached  none recorded" in text


def test_verification_says_what_was_not_checked(log):
    log.seal()
    log.time = time.time_ns() + 5 * 10**9
    log.end("job")
    write_frames(log.path(), log.frames)
    run = log.show("--json")
    proof = run["verification"]
    assert (proof["state"], proof["signed"], proof["records"], kinds(run)) == ("pending", 2, 3, [])
    (log.state / "host.pub").unlink()
    assert log.show("--json")["verification"]["state"] == "unchecked"
    assert "signatures were not checked" in log.show()


def test_only_the_segments_with_its_records_are_read(log):
    log.rotate()
    log.start("other")
    log.decide("other", b"/theirs")
    log.end("other")
    log.rotate()
    log.did(100, FIRST, SH)
    log.end("job")
    log.rotate()
    log.seal()
    alter(log, b"/theirs", b"/THEIRS", 2)
    log.path(4).write_bytes(log.path(4).read_bytes()[:-9])
    run = log.show("--json")
    assert (run["complete"], run["denied"], run["verification"]["signed"]) == (True, 1, 4)
    assert kinds(log.show("--json", name="other", status=2)) == ["altered"]


def test_a_header_cannot_have_a_segment_passed_over(log):
    log.rotate()
    log.did(100, FIRST, SH)
    log.rotate()
    log.frames[0].header.live[0].sandbox_seq -= 1
    log.finish()
    assert kinds(log.show("--json")) == ["missing"]


def test_a_name_is_the_newest_and_an_id_is_exact(log, bailiff):
    log.end("job", status=1)
    for box, cause in ("twice#1", "timeout"), ("twice#2", "exited"):
        log.start(box)
        log.end(box, cause=cause, status=137)
    log.seal()
    assert [log.show("--json", name=name)["status"] for name in ("twice", "twice#1")] == [137, 124]
    for state in log.state, log.state / "none":
        done = bailiff("show", "--state-dir", state, "nothing")
        assert (done.returncode, done.stdout) == (1, "") and "ps --all" in done.stderr
    assert [bailiff("show", *args).returncode for args in ([], ["a", "b"])] == [2, 2]


def test_an_older_run_never_passes_for_one_that_was_damaged_or_cut_off(log):
    log.start("twice#1")
    log.end("twice#1")
    log.seal()
    before = log.path().read_bytes()
    log.start("twice#2", policy_name="second")
    log.decide("twice#2")
    log.end("twice#2")
    log.seal()
    log.path().write_bytes(log.path().read_bytes().replace(b"second", b"SECOND"))
    run = log.show("--json", name="twice", status=2)
    assert (run["sandbox_id"], run["denied"], run["complete"]) == ("twice#2", 1, False)
    log.path().write_bytes(before)
    assert kinds(log.show("--json", name="twice", status=2)) == ["damaged"]
    assert log.show("--json", name="twice#1")["complete"]
    assert log.show(name="twice#2", status=2) == ""


@pytest.mark.parametrize("sample, state", [("log-v1", "unchecked"), ("sealed-v1", "verified"),
                                           ("log-v2", "verified")])
def test_stored_formats(bailiff, sample, state):
    place = ["--state-dir", ROOT / "tests/samples" / sample]
    records = list(map(json.loads, bailiff("events", "--json", *place).stdout.splitlines()))
    boxes = {record["sandbox_id"] for record in records if "sandbox_id" in record}
    assert boxes
    for box in boxes:
        own = [record for record in records if record.get("sandbox_id") == box]
        run = json.loads(bailiff("show", "--json", *place, box).stdout)
        assert (run["verification"]["state"], run["verification"]["records"]) == (state, len(own))
        assert sum(run["timeline"]["allowed"]) == sum(
            record["count"] for record in own if record.get("verdict") == "allowed")
        assert bailiff("show", *place, box).stdout.startswith(run["sandbox"])
