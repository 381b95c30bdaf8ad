"""`attest`, and `verify` as a gate."""

import base64
import json
from pathlib import Path

import pytest

from attested import APP, MAP, POLICY, SCRIPT, attest, end, files, logged, start, statement_in
from logbook import HOSTILE
from sealed import PROGRAM, Host, read_frames, sha256, write_frames

SAMPLE = Path(__file__).parents[1] / "samples/attestation-v1"
OTHER = sha256(b"other")


@pytest.fixture
def gate(bailiff, tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/app").write_text("app")
    (tmp_path / "dist/app.map").write_text("map")
    return lambda *args: bailiff("verify", "build.json", "--key", "state/host.pub", *args)


def refusal(done):
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_run_passes_with_its_files_and_its_policy(bailiff, gate, tmp_path):
    done = attest(bailiff, logged(tmp_path))
    assert (done.returncode, done.stderr) == (0, "") and "2 files written, 1 input" in done.stdout
    statement = statement_in(tmp_path / "build.json")
    assert statement["subject"][0] == {"name": "dist/app",
                                       "digest": {"sha256": APP["sha256"].hex()}}
    run = statement["predicate"]
    assert run["inputs"] == [{"name": "build.sh", "digest": {"sha256": SCRIPT["sha256"].hex()}}]
    assert run["programs"] == [{"name": "/usr/bin/job", "digest": {"sha256": PROGRAM.hex()}}]
    (tmp_path / "renamed").write_text("app")
    done = gate("--subject", "dist", "--subject", "renamed", "--policy", POLICY.hex(), "--clean")
    assert done.returncode == 0 and "the 3 files" in done.stdout
    assert json.loads(gate("--json").stdout)["statement"] == statement


def test_the_sample_passes(bailiff):
    done = bailiff("verify", "build.json", "--key", "host.pub", "--subject", "app", cwd=SAMPLE)
    assert done.returncode == 0, done.stdout


def test_only_what_the_run_wrote_passes(bailiff, gate, tmp_path):
    old = {"path": b"/work/old", "role": "touched", "detail": "it was only moved"}
    attest(bailiff, logged(tmp_path, [APP, MAP, SCRIPT, old]))
    (tmp_path / "build.sh").write_text("script")
    (tmp_path / "old").write_text("app")
    (tmp_path / "link").symlink_to("dist/app")
    (tmp_path / "empty").mkdir()
    for path, why in {"build.sh": "no file that the run wrote", "old": "it was only moved",
                      "link": "not a plain file", "empty": "holds no file"}.items():
        assert why in refusal(gate("--subject", "dist", "--subject", path))
    assert gate("--subject", "absent").returncode == gate("--subject", "").returncode == 2
    (tmp_path / "dist/added").write_text("more")
    assert "dist/added is no file" in refusal(gate("--subject", "dist"))
    (tmp_path / "dist/app").write_text("map")
    assert "not what the run wrote as dist/app" in refusal(gate("--subject", "dist/app"))


@pytest.mark.parametrize("odd, why", [
    ({"begin": {"mode": "audit"}}, "audit mode"),
    ({"during": lambda host: [start(host, "reload", mode=mode) for mode in ("audit", "enforce")]},
     "audit mode"),
    ({"totals": {"lost": 3}}, "3 of the run's operations went unrecorded"),
    ({"totals": {"gaps": 1}}, "has a gap"),
    ({"during": lambda host: host.add(type="agent", action="gap")}, "has a gap"),
    ({"during": lambda host: host.probe("build#1", read={"outcome": "failed"})},
     "failed its probe"),
    ({"cause": "timeout"}, "cut short"), ({"cause": "killed"}, "cut short"),
    ({"cause": "rule"}, "cut short"), ({"status": 143}, "by signal 15"),
])
def test_a_run_that_was_not_whole_or_enforced_never_passes(bailiff, gate, tmp_path, odd, why):
    done = attest(bailiff, logged(tmp_path, **odd))
    assert done.returncode == 0 and why in done.stderr
    assert why in refusal(gate())


def test_denials_fail_only_under_clean(bailiff, gate, tmp_path):
    attest(bailiff, logged(tmp_path, totals={"denied": 4, "quiet": 1}, status=1, during=lambda h: [
        h.decide("build#1", count=2), h.decide("build#1"), h.decide("build#1", b"/q", quiet=True)]))
    [denial] = statement_in(tmp_path / "build.json")["predicate"]["denials"]
    assert (denial["target"], denial["count"]) == ("/etc/shadow", 3)
    assert gate().returncode == 0 and "failed, with status 1" in gate().stdout
    assert "3 of the run's operations were denied" in refusal(gate("--clean"))


def test_each_policy_of_a_reloaded_run_must_be_given(bailiff, gate, tmp_path):
    attest(bailiff, logged(tmp_path, during=lambda host: start(host, "reload", OTHER)))
    assert OTHER.hex() in refusal(gate("--policy", POLICY.hex()))
    assert POLICY.hex() in refusal(gate("--policy", OTHER.hex()))
    assert gate("--policy", POLICY.hex(), "--policy", OTHER.hex()).returncode == 0
    assert gate("--policy", "").returncode == gate("--policy", "strict").returncode == 2


@pytest.mark.parametrize("steps, why", [
    (lambda h: [], "no sandbox"),
    (lambda h: [start(h, attest=False), files(h, [APP]), end(h)], "not started with --attest"),
    (lambda h: [start(h), files(h, [APP])], "has not ended"),
    (lambda h: [start(h), end(h)], "before its files were recorded"),
    (lambda h: [start(h), files(h, [APP], last=False), end(h)], "before its files were recorded"),
    (lambda h: [start(h), files(h, [], problem="too slow"), end(h)], "too slow"),
    (lambda h: [start(h), files(h, [APP]), h.execute("build#1"), end(h)], "after its files"),
])
def test_any_other_run_is_refused(bailiff, tmp_path, steps, why):
    host = Host(tmp_path / "state")
    steps(host)
    assert why in refusal(attest(bailiff, host))
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_records_that_are_changed_or_unsigned_are_refused(bailiff, tmp_path):
    host = logged(tmp_path)
    host.seal()
    segment = host.state / "log/0000000001.log"
    frames = read_frames(segment)
    command = "attest", "build", "--state-dir", host.state, "--out", "build.json"
    write_frames(segment, frames[:-1])
    assert "not signed yet" in refusal(bailiff(*command))
    frames[-3].event = frames[-3].event.replace(APP["sha256"], OTHER)
    write_frames(segment, frames)
    assert "does not verify" in refusal(bailiff(*command))


def test_parts_join_and_a_list_that_starts_again_replaces(bailiff, tmp_path):
    attest(bailiff, logged(tmp_path, [], during=lambda host: files(host, [APP], last=False)))
    [subject] = statement_in(tmp_path / "build.json")["subject"]
    assert list(subject["digest"]) == ["records"]
    host = Host(tmp_path / "second")
    start(host)
    files(host, [APP], last=False)
    files(host, [MAP], part=1)
    files(host, [MAP], part=1)
    end(host)
    attest(bailiff, host)
    assert len(statement_in(tmp_path / "build.json")["subject"]) == 2


def test_a_workloads_names_stay_text(bailiff, gate, tmp_path):
    name = HOSTILE.replace(b"\0", b"")
    attest(bailiff, logged(tmp_path, [{**APP, "path": b"/work/dist/" + name}],
                           during=lambda host: host.decide("build#1", HOSTILE)))
    with open(bytes(tmp_path) + b"/dist/" + name, "w") as out:
        out.write("changed")
    said = refusal(gate("--subject", "dist"))
    assert "is not what the run wrote" in said and "\x1b" not in said


def test_a_changed_envelope_or_another_key_fails(bailiff, gate, tmp_path):
    attest(bailiff, logged(tmp_path, begin={"command": []}, cause="killed", status=137))
    path = tmp_path / "build.json"
    envelope = json.loads(path.read_text())
    payload = base64.b64decode(envelope["payload"])
    path.write_text("\ufeff" + json.dumps(
        {**envelope, "payload": base64.urlsafe_b64encode(payload).decode()}, indent=1))
    assert gate().returncode == 0
    Host(tmp_path / "other")
    assert "another key" in refusal(bailiff("verify", path, "--key", "other/host.pub"))
    for change in ({"payload": base64.b64encode(payload.replace(b"build", b"built")).decode()},
                   {"payloadType": "text/plain"}, {"signatures": []}, {"payload": 1}):
        path.write_text(json.dumps({**envelope, **change}))
        answer = json.loads(refusal(gate("--json")))
        assert not answer["passed"] and "statement" not in answer


def test_no_demand_is_passed_over(bailiff, gate, tmp_path):
    attest(bailiff, logged(tmp_path))
    assert bailiff("verify", "build.json").returncode == 2
    for demand in (["--clean"], ["--subject", "dist"], ["--policy", POLICY.hex()]):
        assert bailiff("verify", "state", *demand).returncode == 2


def test_a_link_at_the_output_is_not_followed(bailiff, tmp_path):
    (tmp_path / "build.json").symlink_to("victim")
    assert attest(bailiff, logged(tmp_path)).returncode == 2
    assert not (tmp_path / "victim").exists()
