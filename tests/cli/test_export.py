"""What all exporters share, through the one that writes a file: cursors, filters and settings."""

import json
import os
import resource
import shutil
import signal
import subprocess

import pytest

from exporting import command, cursor, exporting, logged, once
from harness import wait_for
from logbook import HOSTILE, ROOT, Log


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    log.agent()
    log.decide(log.start("box", labels={"team": b"a"}), HOSTILE)
    return log


def to_file(state, **settings):
    return {"type": "file", "path": state / "out.jsonl", **settings}


def lines(state):
    path = state / "out.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def export(log, status=0, **settings):
    """What one run adds to the file."""
    before = len(lines(log.state))
    done = once(log.state, out=to_file(log.state, **settings))
    assert done.returncode == status, done.stderr
    log.said = done.stderr
    return lines(log.state)[before:]


def seqs(records):
    return [record.get("seq") for record in records]


def test_each_run_goes_on_from_the_last(log):
    assert export(log) == logged(log.state)
    assert export(log) == []
    log.frame(checkpoint=b"note")
    log.rotate(compress=True)
    log.end("box-id")
    assert [record["type"] for record in export(log)] == ["checkpoint", "sandbox"]
    assert export(log) == [] and log.said == ""
    assert (log.state / "out.jsonl").stat().st_mode & 0o777 == 0o600


def test_the_sample_cursor(tmp_path):
    shutil.copytree(ROOT / "tests/samples/log-v1/log", tmp_path / "log")
    (tmp_path / "elsewhere").mkdir()
    shutil.copy(ROOT / "tests/samples/cursor-v1.json", tmp_path / "elsewhere/out.json")
    done = once(tmp_path, "--cursors", tmp_path / "elsewhere", out=to_file(tmp_path))
    assert done.returncode == 0
    assert seqs(lines(tmp_path)) == [11, 12, 13] and not (tmp_path / "export").exists()


def test_a_filter_holds_across_runs_and_hides_no_loss_or_checkpoint(log):
    chosen = {"filter": {"label": "team=a", "verdict": ["denied"], "sandbox": "b*x"}}
    other = log.start("other", labels={"team": b"a"})
    assert seqs(export(log, **chosen)) == [3]
    log.decide("box-id", "/5", "ALLOWED")
    log.decide("box-id", "/6")
    log.decide(other, "/7")
    log.add(other, type="loss", action="lost", count=1)
    log.add("box-id", type="loss", action="lost", count=1)
    log.add(type="loss", action="gap")
    log.add(type="agent", action="export-refused")
    log.frame(checkpoint=b"note")
    assert seqs(export(log, **chosen)) == [6, 9, 10, 11, None]


@pytest.mark.parametrize("started", [True, False], ids=["after a batch", "before the first"])
def test_retention_that_overtakes_the_cursor_is_recorded(log, started):
    if started:
        export(log)
    else:
        assert once(log.state, out=to_file(log.state, path="/dev/null")).returncode == 1
    for _ in range(2):
        log.decide("box-id", "/gone")
        log.rotate()
        log.path(log.number - 1).unlink()
    log.decide("box-id", "/kept")
    hole, kept = export(log, status=1)
    first = 4 if started else 1
    assert hole.items() >= {"type": "loss", "action": "export", "target": "out", "log_id": "loga",
                            "first_seq": first, "count": 6 - first}.items()
    assert kept["seq"] == 6 and f"records {first} to 5 were removed" in log.said
    assert cursor(log.state)["missed"] == 6 - first and export(log) == []


def test_retention_behind_the_cursor_is_no_loss(log):
    export(log)
    log.rotate()
    log.path(1).unlink()
    log.agent("stop")
    assert seqs(export(log)) == [4] and log.said == ""


def test_damage_is_a_hole(log):
    size = log.path().stat().st_size
    log.decide("box-id", "/unreadable")
    log.rotate()
    log.agent("stop")
    os.truncate(log.path(1), size + 5)
    records = export(log, status=1)
    assert seqs(records) == [1, 2, 3, None, 5] and records[3]["first_seq"] == 4


def test_a_log_that_was_cut_back_or_replaced_is_sent_again(log):
    size = log.path().stat().st_size
    log.decide("box-id", "/taken-back")
    export(log)
    os.truncate(log.path(), size)
    log.seq -= 1
    log.decide("box-id", "/in-its-place")
    assert export(log)[-1]["target"] == "/in-its-place"
    shutil.rmtree(log.state / "log")
    log = Log(log.state, "logb")
    for _ in range(9):
        log.agent()
    assert export(log) == logged(log.state)


def test_a_damaged_cursor_starts_again_and_a_newer_one_is_left_alone(log):
    export(log)
    path = log.state / "export/out.json"
    path.write_text('{"version": 1, "seq"')
    assert seqs(export(log)) == [1, 2, 3] and "out.json: it is damaged" in log.said
    path.write_text('{"version": 2}')
    assert export(log, status=1) == [] and "upgrade" in log.said
    assert path.read_text() == '{"version": 2}'


def test_one_process_at_a_time_and_a_renamed_file(log):
    with exporting(log.state, out=to_file(log.state)) as process:
        wait_for(lambda: cursor(log.state).get("seq") == 3)
        assert export(log, status=1) == [] and "another process is using" in log.said
        (log.state / "out.jsonl").rename(log.state / "out.jsonl.1")
        log.agent("stop")
    assert process.returncode == 0 and seqs(lines(log.state)) == [4]


@pytest.mark.parametrize("tail, kept", [(b'{"log_id":"loga","se', b""), (b'{"lo', b""),
                                        (b"a note of mine", b"a note of mine\n")])
def test_half_a_line_is_mended(log, tail, kept):
    out = log.state / "out.jsonl"
    out.write_bytes(b"{}\n" + tail)
    assert once(log.state, out=to_file(log.state)).returncode == 0
    assert out.read_bytes().startswith(b"{}\n" + kept + b'{"log_id":"loga","seq":1,')


def test_a_full_disk_leaves_no_part_of_a_batch(log):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))

    done = subprocess.run(command(log.state, {"exporters": {"out": to_file(log.state)}}, "--once"),
                          preexec_fn=limit, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and "cannot write" in done.stderr and lines(log.state) == []
    assert export(log) == logged(log.state)


def test_a_missing_log_is_mentioned(tmp_path):
    assert "there is no log" in once(tmp_path, out=to_file(tmp_path)).stderr


def test_a_link_is_not_followed(log):
    (log.state / "out.jsonl").symlink_to(log.state / "victim")
    assert export(log, status=1) == [] and not (log.state / "victim").exists()


@pytest.mark.parametrize("text, message", [
    ("exporters: {a: {}}", ':1:13: "a" needs a "type"'),
    ("exporters: {a: {type: syslog}}", "use otlp, file, journald or webhook"),
    ("exporters: {../a: {type: journald}}", "cannot name an exporter"),
    ("exporters: {a: {type: file}}", 'needs a "path"'),
    ("exporters: {a: {type: file, path: out}}", "write the whole path"),
    ("exporters: {a: {type: file, path: /a}, b: {type: file, path: /a}}", '"a" writes to that'),
    ("exporters: {a: {type: file, url: x}}", 'unknown key "url" under "a"'),
    ("exporters: {a: {type: otlp}}", 'needs a "url"'),
    ("exporters: {a: {type: otlp, url: 'ftp://me:secret@a.test'}}", "must be http://"),
    ("exporters: {a: {type: otlp, url: 'https://'}}", "must be http://"),
    ("exporters: {a: {type: otlp, url: 'http://a.test', ca_file: /c}}", "use https://"),
    ("exporters: {a: {type: otlp, url: 'https://a.test', key_file: /k}}", 'needs a "cert_file"'),
    ("exporters: {a: {type: otlp, url: 'https://a.test', timeout: soon}}", '"soon"'),
    ("exporters:\n  a: {type: journald, filter: {verdict: [deny]}}", ':2:42: unknown verdict'),
    ("exporters: {a: {type: journald, filter: {type: []}}}", '"type" is empty'),
    ("exporters: {a: {type: journald, format: xml}}", "use json or ocsf"),
    ("exporters: [a]", "needs keys with values"),
    (f"exporters: {json.dumps({f'e{n}': {'type': 'journald'} for n in range(17)})}", "limit is 16"),
    *((f"metrics: {{listen: '{listen}'}}", "cannot listen on")
      for listen in ("0", "70000", "80x", "localhost:80", "::1", ":80", "127.0.0.1", "")),
    ("idle: 1m", 'no "exporters"'),
])
def test_bad_settings(bailiff, tmp_path, text, message):
    (tmp_path / "agent.yaml").write_text(text)
    done = bailiff("export", "--once", "--config", "agent.yaml", "--state-dir", tmp_path)
    assert done.returncode == 2 and message in done.stderr and "secret" not in done.stderr
