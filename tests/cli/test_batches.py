"""Format 2, by a reader that follows docs/log-format.md alone. The sample continues sealed-v1."""

import base64
import json
import resource
import shutil
import signal
import subprocess

import pytest

from exporting import command, cursor, logged, once
from logbook import ROOT, schema
from sealed import read_frames, root, sha256, write_frames

SAMPLE = ROOT / "tests/samples/log-v2"


def expand(data):
    batch, pb = schema().Batch.FromString(data), schema()
    paths, endings = iter(zip(batch.kept, batch.added)), batch.endings
    time, pid, target = 0, 0, b""

    def next_path():
        nonlocal endings
        kept, added = next(paths)
        ending, endings = endings[:added], endings[added:]
        return target[:kept] + ending

    for i, kind in enumerate(batch.kinds):
        event = pb.Event.FromString(batch.forms[kind // 2])
        event.seq, event.sandbox_seq = batch.seq + i, batch.sandbox_seq + i
        event.sandbox, event.sandbox_id = batch.sandbox, batch.sandbox_id
        event.policy_digest = event.policy_digest or batch.policy_digest
        event.time = time = (time + batch.time_steps[i]) % 2**64
        pid = (pid + batch.pid_steps[i]) % 2**32
        if event.HasField("actor"):
            event.actor.pid = pid
        event.target = target = next_path()
        event.destination = next_path() if kind % 2 else b""
        yield event


def records_of(frame):
    if frame.batch:
        return list(expand(frame.batch))
    return [schema().Event.FromString(frame.event)] if frame.event else []


def subtrees(leaves, first):
    while first < len(leaves):
        width = max(2**k for k in range(60) if first % 2**k == 0 and first + 2**k <= len(leaves))
        yield root(leaves[first:first + width])
        first += width


def check_signature(text, signature, work):
    blob = base64.b64decode((SAMPLE / "host.pub").read_text().split()[1])
    (work / "key").write_bytes(bytes.fromhex("302a300506032b6570032100") + blob[-32:])
    (work / "text").write_bytes(text)
    (work / "signature").write_bytes(signature)
    subprocess.run(["openssl", "pkeyutl", "-verify", "-pubin", "-keyform", "DER", "-inkey", "key",
                    "-rawin", "-in", "text", "-sigfile", "signature"], cwd=work, check=True)


def test_the_sample_has_the_hashes_and_signatures_that_the_manual_describes(tmp_path):
    leaves, digests, versions, ends = [], {}, [], 0
    for path in sorted((SAMPLE / "log").iterdir()):
        first, *frames = read_frames(path)
        header, index = first.header, first.header.previous
        versions.append(header.version)
        assert header.frontier == list(subtrees(leaves, 0))
        if header.version == 2:
            assert index.subtrees == list(subtrees(leaves, index.first_seq - 1))
            digest = sha256(index.SerializeToString()).hex()
            check_signature(f"bailiff-index {header.log_id} {len(leaves)} {digest}".encode(),
                            header.previous_signature, tmp_path)
        for frame in frames:
            if frame.checkpoint:
                _, size, stated = frame.checkpoint.split(b"\n")[:3]
                assert (int(size), base64.b64decode(stated)) == (len(leaves), root(leaves))
                continue
            event, *others = records_of(frame)
            assert event.seq == len(leaves) + 1
            leaves += [frame.batch or frame.event] + [b""] * len(others)
            digest = digests.get(event.sandbox_id, bytes(32))
            if event.HasField("end"):
                assert event.end.records_digest == digest
                ends += 1
            digests[event.sandbox_id] = sha256(digest + root([frame.batch or frame.event]))
    assert versions == [1] * 4 + [2] * 9 and ends == 11 and leaves.count(b"") > 1300


def test_events_gives_each_record_of_a_batch():
    def exact(record, key):
        coded = record.get(f"{key}_base64")
        return base64.b64decode(coded) if coded else record.get(key, "").encode()

    events = [event for path in sorted((SAMPLE / "log").iterdir()) for frame in read_frames(path)
              for event in records_of(frame)]
    records = logged(SAMPLE)
    assert [record["seq"] for record in records] == list(range(1, len(events) + 1))
    for event, record in zip(events, records):
        assert (event.action, event.sandbox_seq) == (record["action"], record.get("sandbox_seq", 0))
        assert event.target == exact(record, "target")
        assert event.destination == exact(record, "destination")
        assert f".{event.time % 10**9:09}Z" in record["time"]
        assert not event.verdict or event.actor.pid == record["pid"]
    assert logged(SAMPLE, "--sandbox", "last")[9] == {
        "log_id": records[0]["log_id"], "seq": 1485, "time": "2026-01-01T09:00:01.423000000Z",
        "sandbox": "last", "sandbox_id": "h8", "sandbox_seq": 10, "type": "file",
        "action": "create", "target": "/srv/h8/file4", "verdict": "allowed",
        "rule": "files.write: /srv", "policy_digest": records[-1]["policy_digest"], "count": 1,
        "pid": 4101, "ppid": 4099, "uid": 1000, "exe": "/usr/bin/tar"}


def test_an_exporter_goes_on_from_format_1_and_from_within_a_batch(tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    out = {"type": "file", "path": tmp_path / "out.jsonl"}
    shutil.copytree(ROOT / "tests/samples/sealed-v1/log", tmp_path / "log")
    assert once(tmp_path, out=out).returncode == 0 and cursor(tmp_path)["segment"] == 4
    shutil.rmtree(tmp_path / "log")
    shutil.copytree(SAMPLE / "log", tmp_path / "log")
    done = subprocess.run(command(tmp_path, {"exporters": {"out": out}}, "--once"),
                          preexec_fn=fill_disk, capture_output=True, timeout=30)
    batches = [records_of(frame) for frame in read_frames(SAMPLE / "log/0000000005.log.zst")]
    assert done.returncode == 1
    assert any(batch[0].seq < cursor(tmp_path)["seq"] < batch[-1].seq for batch in batches if batch)
    assert once(tmp_path, out=out).returncode == 0
    sent = [json.loads(line) for line in out["path"].read_text().splitlines()]
    assert [record for record in sent if record["type"] != "checkpoint"] == logged(SAMPLE)


@pytest.fixture
def state(tmp_path):
    """The sample, with another key to sign bundles."""
    state = shutil.copytree(SAMPLE, tmp_path / "state")
    subprocess.check_call(["openssl", "genpkey", "-algorithm", "ed25519", "-out",
                           state / "host.key"])
    return state


def rewrite(state, number, change):
    path = state / f"log/{number:010}.log"
    frames = read_frames(path.with_suffix(".log.zst"))
    change(frames)
    write_frames(path, frames)


def spoil_a_batch(frames):
    frame = next(frame for frame in frames if frame.batch)
    frame.batch = frame.batch.replace(b"/bin/tar", b"/bin/cat")


@pytest.mark.parametrize("name, sandbox, alarms", [("beside", "b2", 0), ("twice", "f6", 1),
                                                   ("c3", "c3", 0), ("last", "h8", 1)])
def test_a_bundle_has_its_sandboxs_batches_and_no_others(bailiff, state, name, sandbox, alarms):
    done = bailiff("evidence", "--state-dir", state, "--sandbox", name, "--out", "bundle")
    assert (done.returncode, done.stderr) == (0, "")
    bundle = state.parent / "bundle"
    assert bailiff("verify", bundle).returncode == 0
    assert (bundle / "checkpoint").read_bytes() == (SAMPLE / "checkpoint").read_bytes()
    kept = logged(bundle)
    assert [each for each in kept if "sandbox" in each] == logged(SAMPLE, "--sandbox", sandbox)
    assert [each["action"] for each in kept if "sandbox" not in each] == \
        ["start"] + ["alarm"] * alarms


@pytest.mark.parametrize("number, needed", [(5, True), (6, True), (7, True), (8, False), (10, True),
                                            (12, False)])
def test_evidence_checks_only_the_segments_that_it_rests_on(bailiff, state, number, needed):
    rewrite(state, number, spoil_a_batch)
    assert bailiff("verify", state).returncode == 1
    done = bailiff("evidence", "--state-dir", state, "--sandbox", "twice", "--out", "bundle")
    assert ("that were signed" in done.stderr) == needed == (done.returncode != 0)
    assert needed or bailiff("verify", "bundle").returncode == 0


@pytest.mark.parametrize("number, field", [(8, "host_actions"), (10, "started"), (9, "subtrees")])
def test_a_forged_index_hides_nothing(bailiff, state, number, field):
    rewrite(state, number, lambda frames: frames[0].header.previous.ClearField(field))
    done = bailiff("evidence", "--state-dir", state, "--sandbox", "twice", "--out", "bundle")
    assert done.returncode != 0 and "does not match the records before it" in done.stderr
    assert bailiff("verify", state).returncode == 1


def test_a_checkpoint_in_a_segment_that_is_not_needed_is_still_proved(bailiff, state, tmp_path):
    kept = tmp_path / "kept"
    kept.write_bytes(read_frames(state / "log/0000000008.log.zst")[-1].checkpoint)
    assert bailiff("evidence", "--state-dir", state, "--sandbox", "twice", "--checkpoint", kept,
                   "--out", "bundle").returncode == 0
    assert bailiff("verify", "bundle", "--checkpoint", kept).returncode == 0
