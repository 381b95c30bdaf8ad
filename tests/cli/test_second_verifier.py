"""The Python package's verifier and `bailiff verify` must give one answer."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from exporting import submit
from logbook import ROOT, schema
from sealed import Host, disguise, evidence, read_frames, root, write_frames
from witnessing import Witness, verifier_key

SAMPLES = sorted(ROOT.glob("tests/samples/bundle-*"))
RECORDS = "log/0000000001.log"


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path / "state")
    for name in "abc":
        host.run(name, lambda host, box: host.decide(box))
    host.start("running")
    return host


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_sample_verifies_until_any_file_is_changed(agree, sample, tmp_path):
    (shutil.copytree if sample.is_dir() else shutil.unpack_archive)(sample, tmp_path / "copy")
    copy = next((tmp_path / "copy").rglob("SHA256SUMS")).parent
    key = shutil.copy(copy / "host.pub", tmp_path)
    assert agree(copy, key)
    assert not agree(copy, Host(tmp_path / "other").state / "host.pub")
    for path in sorted(filter(Path.is_file, copy.rglob("*"))):
        data = bytearray(before := path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
        assert not agree(copy, key), path
        path.unlink()
        assert not agree(copy, key), path
        path.write_bytes(before)


@pytest.mark.parametrize("choice", [["--sandbox", "b"], []])
def test_the_keys_holder_can_change_no_record_unseen(bailiff, agree, host, tmp_path, choice):
    evidence(bailiff, host, *choice)
    bundle, key = tmp_path / "bundle", host.state / "host.pub"
    assert agree(bundle, key)
    frames, chance = read_frames(bundle / RECORDS), random.Random(1)
    for at in chance.sample(range(1, len(frames)), 4):
        frame, forgeries = frames[at], [[], [frames[at]] * 2]
        if frame.event:
            forgeries.append([schema().Frame(event=frame.event + b"\x70\x01")])
        if frame.event and schema().Event.FromString(frame.event).sandbox_id:
            forgeries.append([schema().Frame(subtree={"hash": root([frame.event])})])
        for forgery in forgeries:
            write_frames(bundle / RECORDS, frames[:at] + forgery + frames[at + 1:])
            host.sign_bundle(bundle)
            assert not agree(bundle, key), (at, forgery)


def test_nor_leave_a_sandbox_out_of_a_period(bailiff, agree, host, tmp_path):
    evidence(bailiff, host, "--since", "2026-01-01")
    bundle, key = tmp_path / "bundle", host.state / "host.pub"
    manifest = json.loads((bundle / "manifest.json").read_text())
    listed = manifest["sandboxes"]
    for change in ({"sandboxes": {**listed, "running": "whole"}}, {"hosts": 2}, {"version": 0},
                   {"sandboxes": {**listed, "d": "whole"}}, {"sandboxes": {"a": "whole"}},
                   {"stretch": {"first": 1, "last": 999}}, {"cosigned": ["x"]}, {"cosigned": 1}):
        (bundle / "manifest.json").write_text(json.dumps({**manifest, **change}))
        host.sign_bundle(bundle)
        assert not agree(bundle, key), change
    del listed["b"]
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    write_frames(bundle / RECORDS, [
        schema().Frame(subtree={"hash": root([frame.event])})
        if schema().Event.FromString(frame.event).sandbox_id == "b" else frame
        for frame in read_frames(bundle / RECORDS)])
    host.sign_bundle(bundle)
    assert not agree(bundle, key)


@pytest.mark.parametrize("moved", [{"since": "2026-01-01T00:00:00.000000000Z"},
                                   {"until": "2026-01-02T00:00:00.000000000Z"}])
def test_a_bound_of_another_sandbox_lies_outside_the_period(bailiff, agree, host, tmp_path, moved):
    evidence(bailiff, host, "--since", "2026-01-01T09:00:15Z", "--until", "2026-01-01T09:00:27Z")
    bundle, key = tmp_path / "bundle", host.state / "host.pub"
    disguise(host, bundle)
    assert agree(bundle, key)
    disguise(host, bundle, **moved)
    assert not agree(bundle, key)


def test_hosts_and_witnesses(bailiff, agree, host, tmp_path):
    other = Host(tmp_path / "other", "other.test")
    other.run("d")
    other.seal()
    host.seal()
    with Witness(tmp_path) as witness:
        for each in (host, other):
            assert submit(each.state, witness.settings).returncode == 0
    evidence(bailiff, host, "--state-dir", other.state)
    bundle, keys = tmp_path / "bundle", tmp_path / "bundle/host.pub"
    assert agree(bundle, keys, witness.key)
    assert not agree(bundle, host.state / "host.pub")
    assert not agree(bundle, keys, verifier_key("witness.test", 4, host.public))
    host.decide("running")
    host.seal()
    bailiff("evidence", "--state-dir", host.state, "--out", "late")
    assert agree(tmp_path / "late", keys) and not agree(tmp_path / "late", keys, witness.key)


def test_a_cosignature_under_another_id_does_not_count(bailiff, agree, host, tmp_path):
    host.log_id = host.frames[0].header.log_id = "other"
    host.seal()
    with Witness(tmp_path) as witness:
        assert submit(host.state, witness.settings).returncode == 0
    [kept] = host.state.glob("export/*")
    note = kept.read_text()
    kept.unlink()
    host.frames.pop()
    host.log_id = host.frames[0].header.log_id = "test"
    evidence(bailiff, host)
    bundle, key = tmp_path / "bundle", host.state / "host.pub"
    disguise(host, bundle, cosigned=[note])
    assert agree(bundle, key) and not agree(bundle, key, witness.key)
    assert "cosigned nothing of log test" in bailiff("verify", "bundle", "--witness",
                                                     witness.key).stdout


def test_the_record_that_closes_a_period_needs_a_witness_too(bailiff, agree, host, tmp_path):
    def is_witnessed(out):
        made = bailiff("evidence", "--state-dir", host.state, "--until", "2026-01-02", "--out", out)
        assert agree(tmp_path / out, host.state / "host.pub")
        found = agree(tmp_path / out, host.state / "host.pub", witness.key)
        assert ("is behind" in made.stderr) != found
        return found

    host.seal()
    with Witness(tmp_path) as witness:
        assert submit(host.state, witness.settings).returncode == 0
        host.time += 2 * 86400 * 10**9
        host.agent()
        host.seal()
        assert not is_witnessed("early")
        assert submit(host.state, witness.settings).returncode == 0
        assert is_witnessed("late")


def test_the_command(tmp_path):
    def run(bundle, *args):
        return subprocess.run([sys.executable, "-m", "bailiff_verify", bundle, *args], text=True,
                              capture_output=True, cwd=ROOT / "python")

    key = SAMPLES[0] / "host.pub"
    assert "The bundle is intact" in run(SAMPLES[0], "--key", key).stdout
    assert json.loads(run(tmp_path, "--key", key, "--json").stdout)["intact"] is False
    done = run(SAMPLES[0], "--key", SAMPLES[0] / "checkpoint")
    assert done.returncode == 2 and "line 1 is not an ssh-ed25519 key" in done.stderr
