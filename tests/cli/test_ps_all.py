"""`ps --all`, and the index of runs behind it."""

import collections
import contextlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import BINARY
from indexed import RunLog
from logbook import HOSTILE, ROOT


@pytest.fixture
def index_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("BAILIFF_INDEX_DIR", str(tmp_path / "indexes"))
    return tmp_path / "indexes"


@pytest.fixture
def log(tmp_path):
    return RunLog(tmp_path / "state")


class Lister:
    def __init__(self, bailiff, state):
        self.bailiff, self.state = bailiff, state

    def __call__(self, *args, **options):
        return self.bailiff("ps", "--all", "--state-dir", self.state, *args, **options)

    def runs(self, *args, status=0, **options):
        done = self("--json", *args, **options)
        assert done.returncode == status and "whole log" not in done.stderr, done.stderr
        return {run["sandbox"]: run for run in json.loads(done.stdout)}

    def names(self, *args, **options):
        return " ".join(self.runs(*args, **options))


@pytest.fixture
def ps(bailiff, tmp_path, index_dir):
    return Lister(bailiff, tmp_path / "state")


def index_file(index_dir):
    path, = index_dir.glob("*/*.db")
    return path


def alter(index_dir, sql):
    with contextlib.closing(sqlite3.connect(index_file(index_dir))) as db, db:
        return db.execute(sql).fetchall()


def mark(index_dir):
    """Changes the index, so that a listing shows whether it has been built again."""
    alter(index_dir, "UPDATE runs SET allowed = 777")


def is_marked(run):
    return run["totals"]["allowed"] == 777


@pytest.fixture
def several(log):
    log.run("a", labels={"task": "x", "suite": "s"}, programs=["/usr/bin/curl"])
    log.run("b", labels={"task": "y", "suite": "s"}, denied=["/etc/shadow", "/no/100%"], status=3)
    log.rotate(compress=True)
    log.run("c", policy_name="other", cause="timeout", command=[b"make", b"-j", b"Check"])
    log.start("d", labels={"task": ""})
    log.decide("d", "/proc/1/environ", quiet=True)
    return log


@pytest.mark.parametrize("args, found", [
    ("", "a b c d"), ("--label task", "a b d"), ("--label task=x", "a"), ("--label task=", "d"),
    ("--label suite=s --label task=y", "b"), ("--label task=X", ""), ("--policy other", "c"),
    ("--outcome succeeded", "a"), ("--outcome failed,timeout", "b c"), ("--outcome live", "d"),
    ("--denied", "b"), ("--target SHADOW", "b"), ("--target environ", "d"), ("--target curl", ""),
    ("--target %", "b"), ("--target sha%w", ""), ("--target sh_dow", ""), ("--target ';--", ""),
    ("--search curl", "a"), ("--search check", "c"), ("--search task=y", "b"),
    ("--search a.test", "a b c d"), ("--limit 2", "c d"), ("--limit 1 --label suite", "b"),
    ("--since 2026-01-01T00:00:05Z", "b c d"), ("--since 1h", "d"), ("--incomplete", ""),
    ("--until 2026-01-01T00:00:04Z", "a"), ("--until 1970-01-01", ""),
])
def test_filters(several, ps, args, found):
    assert ps.names(*args.split()) == found


def test_a_runs_row(several, ps):
    b, d = ps.runs()["b"], ps.runs()["d"]
    assert b == {**b, "host": "a.test", "outcome": "failed", "status": 3, "cause": "exited",
                 "denied": 2, "wall_ms": 3000, "complete": True, "flaws": [], "ended": True,
                 "labels": {"task": "y", "suite": "s"}}
    assert b["denial"] == {"type": "file", "action": "read", "target": "/etc/shadow",
                           "verdict": "denied"}
    assert d == {**d, "outcome": "live", "watched": False, "complete": False, "denied": 0,
                 "status": None, "end_time": None}
    assert [line.split() for line in ps("--target", "100").stdout.splitlines()] == [
        "NAME ID POLICY STARTED TOOK OUTCOME DENIED RECORD DENIAL".split(),
        "b b eval 2026-01-01T00:00:04Z 3.0s failed (3) 2 complete read /no/100%".split()]
    assert ps().stdout.splitlines()[-1].split()[-5:] == ["no", "end", "0+?", "open", "-"]


@pytest.mark.parametrize("args, message", [
    (["--outcome", "bad"], 'unknown value "bad"; use live, succeeded'),
    (["--since", "soon"], "--since: "), (["--label", "=x"], "has no name"),
    (["--target", ""], "--target: it is empty"), (["--limit", "-1"], "is not a number"),
    (["--policy", "a", "--policy", "b"], "given twice"), (["a"], 'unexpected "a"'),
])
def test_wrong_options(several, ps, args, message):
    done = ps(*args)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_no_log_leaves_no_index(ps, index_dir):
    done = ps("--json")
    assert (done.returncode, done.stdout) == (0, "[]\n") and "there is no log" in done.stderr
    assert not index_dir.exists()


def test_a_workloads_text_stays_text(log, ps):
    log.run("a", labels={"k": HOSTILE}, command=[HOSTILE], denied=[HOSTILE + b"\tend"])
    log.run("b", denied=["\ufffd"])
    for text in b"\xff\n", b"rule=x\tEND", b"\x1b[2J":
        assert ps.names("--target", text) == ps.names("--search", text) == "a"
    assert ps.runs()["a"]["denial"]["target_base64"]
    for args in [], ["--denied"], ["--json"]:
        out = ps("--label", "k", *args).stdout
        assert all(line.isprintable() for line in out.split("\n")) and out.count("\n") <= 2
        assert args == ["--json"] or "\\xff\\x0a" in out


def test_an_incomplete_record_is_never_clean(log, ps):
    for name, action, count in ("lost", "lost", 5), ("gap", "gap", 0), ("crash", "unknown", 0):
        log.start(name)
        log.add(name, type="loss", action=action, count=count)
        log.end(name)
    log.run("clean")
    assert {name: (run["complete"], run["flaws"]) for name, run in ps.runs().items()} == {
        "lost": (False, ["lost"]), "gap": (False, ["gap"]), "crash": (False, ["gap"]),
        "clean": (True, [])}
    assert ps.names("--incomplete") == "lost gap crash"
    assert ps().stdout.count(" 0+? ") == 3
    for args in ["--denied"], ["--target", "x"]:
        assert "3 more runs might match" in ps(*args).stderr


def test_a_run_that_failed_its_probe_is_not_clean(log, ps):
    for outcome in "passed", "failed":
        log.add(log.start(outcome), type="probe", action="result", probe={"outcome": outcome})
        log.end(outcome)
    assert {name: (run["complete"], run["flaws"]) for name, run in ps.runs().items()} == {
        "passed": (True, []), "failed": (False, ["probe"])}


def test_a_flood_is_bounded_and_hides_nothing_silently(log, ps, index_dir):
    log.run("flood", denied=[f"/{i}/{'x' * 4000}" for i in range(1000)] + ["/etc/shadow"])
    assert ps.runs()["flood"]["denied"] == 1001
    assert ps.runs("--incomplete")["flood"]["flaws"] == ["crowded"]
    for option, text in ("--target", "shadow"), ("--search", "999"):
        assert "1 more run might match" in ps(option, text).stderr
    assert alter(index_dir, "SELECT count(*) FROM traits")[0][0] < 400


def test_damage_and_its_repair(log, ps):
    log.start("spans")
    log.start("ends")
    log.rotate()
    log.decide("spans", "/secret")
    log.end("ends")
    log.start("starts")
    log.rotate()
    log.end("spans")
    log.end("starts")
    log.run("later")
    whole, good = ps.runs(), log.path(2).read_bytes()
    for damage in log.path(2).unlink, lambda: log.path(2).write_bytes(b"x" * len(good)):
        damage()
        for _ in "new", "kept":
            assert {name: run["flaws"] for name, run in ps.runs(status=2).items()} == {
                "spans": ["damaged"], "ends": ["no-end"], "starts": ["damaged"], "later": []}
        assert "0000000002.log" in ps().stderr
        log.path(2).write_bytes(good)
        assert ps.runs() == whole


def test_only_what_is_new_is_read(several, ps, index_dir):
    ps.runs()
    mark(index_dir)
    several.start("d", action="reload", labels={"task": "", "late": "1"})
    several.rotate()
    assert ps.names("--label", "late=1") == "d"
    several.decide("d", "/later")
    several.end("d")
    subprocess.run(["zstd", "-q", "--rm", several.path(2)], check=True)
    several.run("e")
    runs = ps.runs()
    assert [is_marked(run) for run in runs.values()] == [True] * 4 + [False]
    assert (runs["d"]["denied"], runs["d"]["complete"]) == (1, True)


def test_retention_is_followed(log, ps, index_dir):
    log.run("old", denied=["/forgotten"], labels={"gone": "1"})
    log.start("long")
    log.decide("long", "/early")
    log.rotate()
    log.end("long")
    log.run("young")
    ps.runs()
    mark(index_dir)
    log.drop(1)
    for rebuilt in False, True:
        runs = ps.runs()
        assert {name: (run["flaws"], run["denied"]) for name, run in runs.items()} == {
            "long": (["dropped"], 1), "young": ([], 0)}
        assert is_marked(runs["young"]) != rebuilt
        assert not alter(index_dir, "SELECT * FROM traits WHERE instr(text, 'forgotten')")
        shutil.rmtree(index_dir)


def spoil_pages(index_dir):
    data = index_file(index_dir).read_bytes()
    index_file(index_dir).write_bytes(data[:8192] + random.Random(1).randbytes(len(data) - 8192))


@pytest.mark.parametrize("harm", [
    shutil.rmtree, spoil_pages,
    lambda place: index_file(place).write_bytes(b""),
    lambda place: index_file(place).write_bytes(b"junk" * 2000),
    lambda place: os.truncate(index_file(place), 10000),
    lambda place: alter(place, "PRAGMA user_version = 99"),
    lambda place: alter(place, "DROP TABLE starts"),
    lambda place: alter(place, "UPDATE starts SET record = x'ff'"),
])
def test_a_bad_index_is_built_again(several, ps, index_dir, harm):
    before = ps.runs()
    mark(index_dir)
    harm(index_dir)
    assert ps.runs() == before


@pytest.mark.parametrize("log_id, now", [("other", {}), ("loga", {"now": 0})])
def test_a_replaced_log_is_read_again(log, ps, log_id, now):
    log.run("a")
    assert ps.names() == "a"
    shutil.rmtree(log.state)
    other = RunLog(log.state, log_id, **now)
    other.run("b")
    other.run("c")
    assert ps.names() == "b c"


def test_a_log_that_is_cut_short_is_read_again(log, ps):
    log.start("a")
    size = log.path().stat().st_size
    log.end("a")
    assert ps.runs()["a"]["complete"]
    os.truncate(log.path(), size + 3)
    assert not ps.runs()["a"]["ended"]


def test_a_log_that_ends_before_its_checkpoint_is_not_clean(ps):
    shutil.copytree(ROOT / "tests/samples/log-v2", ps.state)
    assert ps.runs()
    for count in 2, 11:
        for path in sorted(ps.state.glob("log/0*"))[-count:]:
            path.unlink()
        for _ in "new", "kept":
            done = ps("--denied")
            assert done.returncode == 2 and "but its checkpoint signs" in done.stderr


def test_signed_records_that_an_agent_found_gone(log, ps):
    log.add(type="agent", action="renew", count=4)
    assert "signed records gone" in ps().stderr and ps.runs(status=2) == {}


def test_trips_and_audit_mode_show_however_a_run_ends(log, ps):
    for name, audit in ("offline", False), ("audited", True):
        log.start(name)
        log.start(name, action="reload", mode="audit" if audit else "enforce")
        log.add(name, type="sandbox", action="trip", trip={"then": "offline", "audit": audit})
        log.start(name, action="reload")
        log.end(name)
    log.run("plain")
    offline, audited = ps("--outcome", "tripped").stdout.splitlines()[1:]
    assert "succeeded, tripped offline" in offline and "(audit)" not in offline
    assert "succeeded, would trip" in audited and "eval (audit)" in audited


def test_several_at_once(log, ps, index_dir):
    for number in range(300):
        log.run(f"r{number}", denied=["/x"])
    command = [BINARY, "ps", "--all", "--json", "--state-dir", log.state]
    for removing in False, True:
        listers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
        for _ in range(20 * removing):
            shutil.rmtree(index_dir, ignore_errors=True)
        for lister in listers:
            assert [run["denied"] for run in json.loads(lister.communicate()[0])] == [1] * 300


def test_the_index_is_private_and_the_log_untouched(several, ps, index_dir):
    before = {path: path.stat().st_mtime_ns for path in several.state.parent.glob("state/**/*")}
    ps.runs(umask=0)
    assert {path: path.stat().st_mtime_ns for path in several.state.rglob("*")} == before
    folder = index_file(index_dir).parent
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    index_file(index_dir).unlink()
    for open_folder in folder, index_dir:
        open_folder.chmod(0o777)
        done = ps("--json")
        assert len(json.loads(done.stdout)) == 4 and "whole log" in done.stderr
        assert not list(folder.iterdir())
        open_folder.chmod(0o700)


def test_an_unused_index_is_removed(several, ps, index_dir):
    ps.runs()
    kept = index_file(index_dir)
    shutil.copy(kept, kept.with_name("index-old.db"))
    for path in kept.parent.iterdir():
        os.utime(path, (0, 0))
    ps.runs()
    assert index_file(index_dir) == kept and kept.stat().st_mtime


def test_the_index_does_not_outlast_the_right_to_read(bailiff):
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o777)
        RunLog(top / "state").run("secret")
        for program in "bailiff", "bailiff-console":
            shutil.copy(Path(BINARY).with_name(program), top)
        options = {"cwd": top, "env": {"HOME": name}, "executable": top / "bailiff", **user}
        ps = Lister(bailiff, top / "state")
        assert ps.names(**options) == "secret" and index_file(top / ".cache/bailiff")
        for path in top / "state/log/0000000001.log", top / "state/log":
            path.chmod(0)
            done = ps(**options)
            assert done.returncode == 2 and "secret" not in done.stdout
        path.chmod(0o700)


@pytest.mark.parametrize("sample", ["log-v1", "log-v2", "sealed-v1"])
def test_stored_logs_agree_with_their_events(bailiff, sample):
    state = ROOT / "tests/samples" / sample
    events = list(map(json.loads, bailiff("events", "--json", "--state-dir", state)
                      .stdout.splitlines()))
    counts = collections.Counter()
    for event in events:
        counts[event.get("sandbox_id"), event.get("verdict")] += event.get("count", 0)
    runs = json.loads(Lister(bailiff, state)("--json").stdout)
    assert {run["sandbox_id"] for run in runs} == {key for key, _ in counts if key} != set()
    for run in runs:
        assert "damaged" not in run["flaws"]
        for verdict in "allowed", "denied":
            assert run["totals"][verdict] == counts[run["sandbox_id"], verdict]


def test_no_policy_opens_roots_index(bailiff, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nfiles: {write: /}")
    answer = bailiff("why", "-p", "p.yaml", "--json", "read", "/var/lib/bailiff-index/0/a.db")
    assert json.loads(answer.stdout)["rule"] == "own-state"


FIRSTS = ("SELECT key, value, text, sandbox_id, f.runs, c.runs, began FROM firsts f, cohorts c,"
          " traits t, runs r WHERE (c.id, t.id, r.id) = (cohort, trait, run) ORDER BY 1, 2, 3")


def test_what_came_first_is_the_same_however_the_index_was_kept(log, ps, index_dir):
    """Runs overlap and are labelled late, while listings and retention come in between."""
    chance, facts = random.Random(23), {}
    for step in range(400):
        name = chance.choice([f"r{step}", *log.live]) if len(log.live) < 4 else min(log.live)
        if name not in facts:
            log.start(name)
            facts[name] = {"began": log.now, "labels": {"": ""}, "denied": set()}
        elif (roll := chance.random()) < 0.3:
            log.end(name)
        elif roll < 0.5 and len(facts[name]["labels"]) == 1:
            facts[name]["labels"]["task"] = task = chance.choice("xyz")
            log.start(name, action="reload", labels={"task": task})
        else:
            facts[name]["denied"].add(log.decide(name, "/" + chance.choice("abcdefgh")).target)
        if step % 50 == 49:
            log.rotate()
            ps.runs()
            log.drop(log.number - 4)
    kept = {name: facts[name] for name in ps.runs()}
    cohorts = collections.defaultdict(list)
    for name, run in kept.items():
        for key, value in run["labels"].items():
            cohorts[key.encode(), value.encode()].append(name)
    expected = [(*label, target, having[0].encode(), len(having), len(names),
                 kept[names[0]]["began"])
                for label, names in cohorts.items()
                for target in set().union(*(kept[name]["denied"] for name in names))
                for having in [[name for name in names if target in kept[name]["denied"]]]]
    assert 10 < len(kept) < len(facts) and alter(index_dir, FIRSTS) == sorted(expected)
