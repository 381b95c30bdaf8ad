"""The console's live stream, its latest denials, and each host's health."""

import fcntl
import json
import os
import shutil
import socket
import time

import pytest

from exporting import submit
from logbook import HOSTILE, ROOT, Log
from sealed import Host
from serving import serving
from witnessing import Witness

SAMPLE_CURSOR = ROOT / "tests/samples/cursor-v1.json"
SECOND = 10**9
TRIP = {"type": "sandbox", "action": "trip", "target": b"/no", "rule": "on_deny",
        "trip": {"then": "freeze", "type": "file", "action": "read"}}


@pytest.fixture
def console(log):
    with serving(log.state) as console:
        console.now()
        yield console


def targets(messages):
    return [data["target"] for kind, data in messages if kind == "denial"]


def test_it_sends_starts_denials_trips_and_ends_as_events_prints_them(bailiff, log, console):
    stream = console.stream()
    box = log.start("box", labels={"task": b"t1"})
    log.decide(box, "/fine", "ALLOWED")
    log.decide(box, "/expected", quiet=True)
    log.decide(box, HOSTILE + b"\n\nevent: reset\ndata: {}\n\n")
    log.decide(box, "/audited", "WOULD_DENY")
    log.add(box, **TRIP)
    log.end(box)
    kinds, sent = zip(*stream.until("end"))
    assert kinds == ("start", "denial", "denial", "trip", "end")
    assert {(data["host"], data["sandbox_id"]) for data in sent} == {("a.test", box)}
    printed = bailiff("events", "--json", "--state-dir", log.state).stdout.splitlines()
    assert list(sent[1:4]) == [{**json.loads(line), "host": "a.test"} for line in printed[4:7]]
    assert console.now()["latest"] == list(sent[3:0:-1])


def test_a_denial_comes_within_a_second(log, console):
    box, waits = log.start("box"), []
    stream = console.stream()
    for turn in range(5):
        began = time.monotonic()
        log.decide(box, f"/{turn}")
        assert targets(stream.until("denial")) == [f"/{turn}"]
        waits.append(time.monotonic() - began)
    assert sorted(waits)[2] < 0.5


def test_a_client_that_reconnects_misses_and_doubles_nothing(log, console):
    box = log.start("box")
    log.decide(box, "/0")
    now = console.now(lambda now: now["latest"])
    after, seen = now["stream_id"], []
    for turn in range(1, 7, 2):
        log.decide(box, f"/{turn}")
        log.rotate(compress=True)
        log.decide(box, f"/{turn + 1}")
        stream = console.stream(after)
        seen += targets([stream.take()])
        stream.response.close()
        after = stream.id
    log.end(box)
    stream.response = console.ask(f"/api/stream?after={now['stream_id']}", Last_Event_ID=after)
    assert seen + targets(stream.until("end")) == [f"/{turn}" for turn in range(1, 7)]


def test_an_id_that_it_cannot_continue_gets_a_reset(log, console):
    ours = console.now()["stream_id"]
    with serving(log.state) as other:
        for after in other.now()["stream_id"], ours + "99", "nonsense":
            stream = console.stream(after)
            assert (stream.take(), stream.id) == (("reset", {}), ours)


def test_a_flood_is_counted_and_hides_no_other_sandbox(log, console):
    loud, calm = log.start("loud"), log.start("calm")
    stream = console.stream()
    log.decide(calm, "/before")
    for turn in range(3000):
        log.decide(loud, f"/{turn}", count=2)
        if turn == 2000:
            log.decide(calm, "/during")
    log.end(loud)
    messages = stream.until("end")
    assert len(messages) < 300 and {"/before", "/during"} <= set(targets(messages))
    assert sum(data.get("count", 0) for _, data in messages if data["sandbox"] == "loud") == 6000
    latest = [record["sandbox"] for record in console.now()["latest"]]
    assert (latest.count("loud"), latest.count("calm")) == (10, 2)


def test_a_client_that_stops_reading_delays_nobody_and_is_told_to_reset(log, console):
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.settimeout(30)
        stalled.connect(("127.0.0.1", console.port))
        stalled.sendall(console.head_of("/api/stream"))
        received = stalled.recv(12)
        # A second apart, so that all are sent: more than the server keeps.
        box, start = log.start("box"), time.time_ns() - 2000 * SECOND
        for turn in range(400):
            log.decide(box, b"\1" * 4000, time=start + turn * SECOND)
        console.host(lambda host: host["records"] == log.seq)
        stream = console.stream()
        log.decide(box, "/last")
        assert targets([stream.take()]) == ["/last"]
        while b"event: reset" not in received:
            received = received[-16:] + stalled.recv(1 << 20)


@pytest.mark.parametrize("rolled_back", [False, True])
def test_of_a_log_that_is_replaced_only_what_is_new_is_sent(log, console, rolled_back):
    box = log.start("box")
    log.add(box, type="loss", action="lost", count=3)
    size = log.path().stat().st_size
    stream = console.stream()
    log.decide(box, "/old")
    stream.until("denial")
    shutil.copytree(log.state / "log", log.state / "copy")
    if rolled_back:
        os.truncate(log.state / "copy" / log.path().name, size)
        log.seq -= 1
    (log.state / "log").rename(log.state / "before")
    (log.state / "copy").rename(log.state / "log")
    log.decide(box, "/new")
    assert targets([stream.take()]) == ["/new"]
    log.end(box)
    assert console.host(lambda host: host["records"] == log.seq)["lost"] == 3


def test_a_link_that_is_pointed_at_a_newer_copy_is_followed(log, tmp_path):
    box, link = log.start("box"), tmp_path / "current"
    shutil.copytree(log.state, tmp_path / "older")
    link.symlink_to("older")
    tmp_path.chmod(0o700)
    with serving(link) as console:
        console.host(lambda host: host["records"] == log.seq)
        log.decide(box, "/new")
        link.unlink()
        link.symlink_to(log.state)
        assert console.host(lambda host: host["records"] == log.seq)["state"] != "problem"


def test_hosts_are_merged_by_time_and_one_log_counts_once(log, tmp_path):
    other = Log(tmp_path / "b", "logb", "b.test")
    boxes = {each: each.start("box") for each in (log, other)}
    for turn, each in enumerate([log, other, other, log]):
        each.decide(boxes[each], f"/{turn}")
    with serving(log.state, other.state, f"{log.state}/.") as console:
        now = console.now()
    assert [host["host"] for host in now["hosts"]] == ["a.test", "b.test"]
    assert [record["host"][0] + record["target"] for record in now["latest"]] == [
        "a/3", "b/2", "b/1", "a/0"]


def test_a_log_is_awaited(tmp_path):
    (tmp_path / "a").mkdir()
    with serving(tmp_path / "a") as console:
        assert "There is no log here yet." in console.host()["warnings"]
        stream = console.stream()
        Log(tmp_path / "a").start("box")
        assert stream.take()[0] == "start"


def warnings_of(host):
    """But for that of the disk, which is this machine's."""
    return " ".join(text for text in host["warnings"] if "disk" not in text)


def test_health_has_losses_gaps_the_disk_and_the_agent(log, console):
    host, disk = console.host(), os.statvfs(log.state)
    assert (host["problems"], warnings_of(host), host["agent_running"]) == ([], "", False)
    assert host["disk"]["size_bytes"] == disk.f_blocks * disk.f_frsize
    box = log.start("box")
    log.add(box, type="loss", action="lost", count=12)
    log.add(box, type="loss", action="gap")
    host = console.host(lambda host: host["records"] == log.seq)
    assert (host["state"], host["lost"], host["gaps"], host["sandboxes"]) == ("warning", 12, 1, 1)
    assert all(word in warnings_of(host) for word in ("lost", "gap", "No agent"))
    lock = os.open(log.state / "log", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    log.agent()
    assert "No agent" not in warnings_of(console.host(lambda host: host["agent_running"]))
    os.close(lock)
    assert console.stream().take(hosts=True)[1]["hosts"][0]["lost"] == 12


def test_damage_stays_a_problem_when_later_records_read_well(log):
    box = log.start("box")
    with open(log.path(), "ab") as segment:
        segment.write(b"\x05\xff\xff\xff\xff\xff")
    log.rotate()
    log.decide(box, "/after")
    with serving(log.state) as console:
        now = console.now()
    assert now["latest"][0]["target"] == "/after" and now["hosts"][0]["state"] == "problem"
    assert "0000000001.log" in now["hosts"][0]["problems"][0]


def test_health_has_the_exporters(log):
    log.agent()
    (log.state / "export").mkdir()
    cursor = json.loads(SAMPLE_CURSOR.read_text())
    (log.state / "export/siem.json").write_text(json.dumps(
        {**cursor, "seq": 1, "sent": 1, "refused": 2, "missed": 3, "error": "status 503"}))
    (log.state / "export/torn.json").write_text("{")
    with serving(log.state) as console:
        host = console.host()
    assert "torn.json" in warnings_of(host)
    assert host["exporters"] == [
        {"name": "siem", "sent": 1, "pending": 1, "refused": 2, "missed": 3, "error": "status 503"}]
    assert "The exporter siem is failing: status 503." in host["warnings"]


@pytest.mark.parametrize("action, said", [
    ("export-failed", "Export or cosigning failed"), ("export-missed", "before their export"),
    ("unconfined", "ran unconfined"), ("alarm", "an alarm")])
def test_a_notice_of_the_last_hour_is_a_warning(tmp_path, action, said):
    logs = [Log(tmp_path / name) for name in "ab"]
    for log, age in zip(logs, (3500, 3700)):
        log.add(type="agent", action=action, time=time.time_ns() - age * SECOND)
    with serving(*(log.state for log in logs)) as console:
        assert [said in warnings_of(host) for host in console.now()["hosts"]] == [True, False]


def test_a_failed_probe_is_a_problem(log):
    log.add(type="agent", action="probe-failed", time=time.time_ns())
    with serving(log.state) as console:
        [host] = console.now()["hosts"]
    assert host["state"] == "problem" and "failed its probe" in " ".join(host["problems"])


@pytest.mark.parametrize("age, action, stalled", [
    (4000, "start", True), (3000, "start", False), (4000, "stop", False)])
def test_an_exporter_that_stands_still_with_no_error_is_a_warning(log, age, action, stalled):
    log.add(type="agent", action=action, time=time.time_ns() - age * SECOND)
    (log.state / "export").mkdir()
    (log.state / "export/siem.json").write_text(json.dumps(
        {**json.loads(SAMPLE_CURSOR.read_text()), "seq": 1, "time": 0, "error": ""}))
    with serving(log.state) as console:
        assert ("for the exporter siem" in warnings_of(console.host())) == stalled


def test_a_read_error_that_has_passed_is_no_problem(log, console):
    (log.state / "log").rename(log.state / "away")
    (log.state / "log").touch()
    assert console.host(lambda host: host["problems"])["state"] == "problem"
    (log.state / "log").unlink()
    console.host(lambda host: not host["problems"])


def test_a_witness_fails_until_it_has_signed_the_notice_of_that(tmp_path):
    state = Host(tmp_path / "state")
    with Witness(tmp_path) as witness:
        def seen(cosign):
            state.seal()
            assert not cosign or submit(state.state, witness.settings).returncode == 0
            (state.state / "export").chmod(0o755)
            with serving(state.state) as console:
                [entry] = console.host()["witnesses"]
            assert entry["name"] == "witness.test" and entry["time"]
            return entry["signed_records"], entry["pending"], entry["error"]

        assert seen(cosign=True) == (1, 0, None)
        state.add(type="agent", action="export-failed", target=b"witness witness.test",
                  detail="status 503")
        assert seen(cosign=False) == (1, 1, "status 503")
        assert seen(cosign=True) == (2, 0, None)
