"""`bailiff events --follow`, the filters, and how little of a long log a search reads."""

import contextlib
import json
import os
import queue
import select
import shutil
import statistics
import subprocess
import threading
import time

import pytest

from conftest import BINARY
from exporting import logged
from logbook import Log


@contextlib.contextmanager
def following(state, *flags, binary=BINARY, **options):
    """Gives a function that waits for the next record."""
    process = subprocess.Popen([binary, "events", "-f", "--json", "--state-dir", state, *flags],
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    lines = queue.Queue()
    threading.Thread(target=lambda: [*map(lines.put, process.stdout)], daemon=True).start()

    def take():
        return json.loads(lines.get(timeout=30))

    take.said = lambda: select.select([process.stderr], [], [], 30)[0] and process.stderr.readline()
    try:
        yield take
    finally:
        process.terminate()
        process.wait()


def test_follows_from_before_the_log_through_rotation_and_a_torn_frame(tmp_path):
    with following(tmp_path, "--denied") as take:
        assert b"no events yet" in take.said()
        log = Log(tmp_path)
        box = log.start("box")
        for turn in range(6):
            log.decide(box, "/fine", "ALLOWED")
            log.decide(box, f"/{turn}")
            if turn % 2:
                log.rotate(compress=True)
            assert take()["target"] == f"/{turn}"
        size = log.path().stat().st_size
        with open(log.path(), "ab") as segment:
            segment.write(b"\x40half a frame")
        time.sleep(0.1)
        os.truncate(log.path(), size)
        log.agent()
        log.decide(box, "/after")
        assert take()["target"] == "/after"
        shutil.rmtree(tmp_path / "log")
        log = Log(tmp_path, "logb")
        log.decide(log.start("box"), "/anew")
        assert take()["log_id"] == "logb"


def test_a_denial_shows_within_100_ms(tmp_path):
    log = Log(tmp_path)
    box, delays = log.start("box"), []
    with following(tmp_path) as take:
        take()
        for _ in range(15):
            time.sleep(0.02)
            began = time.monotonic()
            log.decide(box, "/no")
            take()
            delays.append(time.monotonic() - began)
    # Not the worst of them, since the machine that runs the tests is not idle.
    assert statistics.median(delays) < 0.1, delays


def test_a_followed_name_waits_and_passes_to_each_new_sandbox(tmp_path):
    log = Log(tmp_path)
    log.start("other")
    log.end(log.start("job", "old"))
    log.start("job", "first")
    with following(tmp_path, "--sandbox", "job", "--sandbox", "later") as take:
        assert b'"later"' in take.said() and take()["sandbox_id"] == "first"
        log.end("first")
        log.decide("other-id", "/not-ours")
        log.start("job", "second")
        log.decide(log.start("later"), "/ours")
        assert [take()["sandbox_id"] for _ in range(4)] == ["first", "second", *["later-id"] * 2]


def test_following_ends_with_its_reader_and_at_its_time(bailiff, tmp_path):
    Log(tmp_path).agent()
    piped = subprocess.run(f"'{BINARY}' events -f --state-dir {tmp_path} | head -1", shell=True,
                           capture_output=True, timeout=30)
    assert b"agent" in piped.stdout
    assert bailiff("events", "-f", "--state-dir", tmp_path, "--until", "1h").returncode == 0


def test_segments_that_are_removed_under_a_follower_are_reported(tmp_path):
    log = Log(tmp_path)
    log.agent()
    with following(tmp_path) as take:
        take()
        log.number += 1
        log.seq += 5
        log.rotate()
        log.path(1).unlink()
        log.agent()
        assert b"0000000002.log is missing" in take.said() and take()["seq"] == 7


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("mixed"))
    red = log.start("red", labels={"team": b"a", "tier": b"1"}, time=10**9)
    blue = log.start("blue", labels={"team": b"ab", "empty": b""}, time=2 * 10**9)
    log.rotate()
    log.path(1).unlink()
    log.decide(red, "/3", time=3 * 10**9)
    log.decide(blue, "/4", "ALLOWED", type="exec", time=4 * 10**9)
    log.add(red, type="sandbox", action="reload", start={"mode": "audit"}, time=5 * 10**9)
    log.decide(red, "/6", "WOULD_DENY", type="net", time=6 * 10**9)
    log.end(red, time=7 * 10**9)
    log.add(type="loss", action="gap", time=8 * 10**9)
    return log.state


@pytest.mark.parametrize("flags, seqs", [
    ("--label team=a", [3, 5, 6, 7]),
    ("--label team", [3, 4, 5, 6, 7]),
    ("--label team=a --label tier=2", []),
    ("--label empty=", [4]),
    ("--label tea", []),
    ("--type exec,net --type loss", [4, 6, 8]),
    ("--verdict allowed,would-deny", [4, 6]),
    ("--since 1970-01-01T00:00:04Z --until 1970-01-01T00:00:06Z", [4, 5]),
    ("--sandbox red", [3, 5, 6, 7]),
    ("--sandbox red --type file --denied --label tier=1", [3]),
])
def test_filters_know_sandboxes_whose_start_is_gone(mixed, flags, seqs):
    assert [event["seq"] for event in logged(mixed, *flags.split())] == seqs


@pytest.mark.parametrize("flags, message", [
    ("--type files", 'unknown type "files"; use file,'),
    ("--verdict denied,", 'unknown verdict ""'),
    ("--label =x", "has no name"),
    ("--until soon", '--until: "soon" is not a time'),
])
def test_bad_filters(bailiff, mixed, flags, message):
    done = bailiff("events", "--state-dir", mixed, *flags.split())
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_search_reads_only_the_segments_that_matter(tmp_path):
    """Damage is always reported, so silence shows that the damaged segments were passed by."""
    log = Log(tmp_path)
    for number in range(1, 9):
        if number in (3, 8):
            box = log.start(f"box-{number}", time=number * 10**9)
            log.add(box, type="sandbox", action="reload", start={}, time=number * 10**9)
            log.end(box, time=number * 10**9)
        else:
            log.add(type="agent", time=number * 10**9)
            with open(log.path(), "ab") as segment:
                segment.write(b"\0")
        log.rotate()
    assert [e["action"] for e in logged(tmp_path, "--sandbox", "box-3")] == \
        ["start", "reload", "end"]
    assert len(logged(tmp_path, "--since", "1970-01-01T00:00:08Z")) == 3
    log.path(1).unlink()
    log.path(2).unlink()
    unknown = subprocess.run([BINARY, "events", "--state-dir", tmp_path, "--sandbox", "nobody"],
                             capture_output=True, text=True)
    assert unknown.returncode == 1 and "damaged" not in unknown.stderr


def test_since_finds_a_record_from_before_the_clock_was_set_back(tmp_path):
    log = Log(tmp_path)
    for second in (1, 9, 2, 3):
        log.add(type="agent", time=second * 10**9)
        log.rotate()
    assert [e["seq"] for e in logged(tmp_path, "--since", "1970-01-01T00:00:05Z")] == [2]


def test_a_copy_needs_no_root():
    copy = subprocess.check_output(["mktemp", "-d"], text=True).strip()
    try:
        Log(copy).agent()
        shutil.copy(BINARY, copy)
        subprocess.run(["chmod", "-R", "a=rX", copy], check=True)
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        with following(copy, binary=f"{copy}/bailiff", **user) as take:
            assert take()["type"] == "agent"
    finally:
        subprocess.run(["chmod", "-R", "u+w", copy], check=True)
        shutil.rmtree(copy)
