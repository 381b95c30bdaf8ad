"""A period's bundle, of one host or many: nothing is left out, whatever the clocks said."""

import calendar
import hashlib
import json
import shutil

import pytest

from logbook import schema
from sealed import EPOCH, Host, disguise, evidence, read_frames, root, write_frames
from test_claims import rows, section
from test_evidence import ROOT

FEBRUARY = ["--since", "2026-02-01", "--until", "2026-03-01"]
RECORDS = "log/0000000001.log"
DAY = 86400 * 10**9


def at(month, day=10, year=2026):
    return calendar.timegm((year, month, day, 0, 0, 0)) * 10**9


def history(state, name="host.test", **runs):
    """Each run has its date, or that and the fields of its start."""
    host = Host(state, name)
    for box, when in runs.items():
        host.time, start = when if isinstance(when, tuple) else (when, {})
        host.run(box, **start)
    return host


def quarter(state, name="host.test"):
    return history(state, name, jan=at(1), one=at(2), two=at(2, 20), mar=at(3))


def verify(bailiff, *args, status=0):
    done = bailiff("verify", "--json", "bundle", *args)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def misdated(tmp_path):
    return {row["sandbox"]: "clock-wrong" in row["facts"] for row in rows(tmp_path)}


def test_a_period_has_all_of_its_sandboxes_and_proves_it(bailiff, tmp_path):
    found = evidence(bailiff, quarter(tmp_path / "state"), *FEBRUARY)
    assert misdated(tmp_path) == {"one": False, "two": False}
    assert found["hosts"][0]["every_sandbox"] and not found["concerns"]
    assert any("Every sandbox of the period." in note for note in verify(bailiff)["notes"])


def test_chosen_sandboxes_claim_no_period(bailiff, tmp_path):
    found = evidence(bailiff, quarter(tmp_path / "state"), "--sandbox", "one")
    assert not found["hosts"][0]["every_sandbox"]
    assert "others may have run" in section(tmp_path, "conclusion")


@pytest.mark.parametrize("wrong", [at(1, year=1971), at(1, 5), at(6), at(1, year=2200)])
def test_a_run_with_a_wrong_date_is_kept_and_announced(bailiff, tmp_path, wrong):
    host = history(tmp_path / "state", jan=at(1), one=at(2), odd=wrong, two=at(2, 20), mar=at(7))
    found = evidence(bailiff, host, *FEBRUARY)
    dates = misdated(tmp_path)
    assert list(dates) == ["one", "odd", "two"] and dates["odd"] and not dates["one"]
    assert "clock was set" in found["concerns"][0]
    assert "clock went back" in section(tmp_path, "hosts")
    assert found["controls"]["AU-3"]["weakened_by"] == ["clock-wrong"]


def test_a_wrong_date_just_before_the_first_right_one(bailiff, tmp_path):
    host = history(tmp_path / "state", jan=at(1), odd=at(1, year=1971), one=at(2), mar=at(3))
    evidence(bailiff, host, *FEBRUARY)
    assert misdated(tmp_path) == {"odd": True, "one": False}


def test_a_clock_that_was_a_month_slow_until_it_was_set(bailiff, tmp_path):
    slow, right = {"boot_time": EPOCH}, {"boot_time": EPOCH + 25 * DAY}
    host = history(tmp_path / "state", jan=(at(1, 2), slow), odd=(at(1, 15), slow),
                   one=(at(2, 20), right), mar=(at(3), right))
    found = evidence(bailiff, host, *FEBRUARY)
    assert misdated(tmp_path) == {"odd": True, "one": False} and found["concerns"]
    assert "set forward by 2160000 seconds" in section(tmp_path, "hosts")


def forge(host, bundle, *left_out, **changes):
    """Takes sandboxes out, as the key's holder could. Another version's documents may differ."""
    write_frames(bundle / RECORDS, [
        schema().Frame(subtree={"hash": root([frame.event])})
        if schema().Event.FromString(frame.event).sandbox_id in left_out else frame
        for frame in read_frames(bundle / RECORDS)])
    manifest = json.loads((bundle / "manifest.json").read_text())
    for box in left_out:
        manifest["sandboxes"].pop(box, None)
    (bundle / "manifest.json").write_text(json.dumps({**manifest, **changes}))
    host.sign_bundle(bundle)


def test_not_even_the_keys_holder_can_leave_a_sandbox_out(bailiff, tmp_path):
    host = quarter(tmp_path / "state")
    evidence(bailiff, host, *FEBRUARY)
    forge(host, tmp_path / "bundle", "two", bailiff="0")
    assert "a sandbox of the period may be" in verify(bailiff, status=1)["fault"]


@pytest.mark.parametrize("live, claim", [
    (2, "the host counted more than are here"), (0, "except any that began earlier")])
def test_a_silent_sandbox_cannot_be_ruled_out_without_the_count(bailiff, tmp_path, live, claim):
    host = history(tmp_path / "state", jan=at(1), one=(at(2), {"live": live}))
    found = evidence(bailiff, host, *FEBRUARY)
    assert not found["hosts"][0]["every_sandbox"] and claim in found["concerns"][0]


@pytest.mark.parametrize("end, year", [("first", 1971), ("last", 2200)])
def test_a_misdated_record_does_not_bound_a_period(bailiff, tmp_path, end, year):
    host = history(tmp_path / "state", jan=at(1), one=at(2))
    host.time = at(1, year=year)
    host.agent()
    odd = len(host.records)
    for box, when in ("two", at(2, 20)), ("mar", at(3)):
        host.time = when
        host.run(box)
    evidence(bailiff, host, *FEBRUARY)
    assert any("dated 2026-01-10T00:00:12Z and 2026-03-10T00:00:01Z" in note
               for note in verify(bailiff)["notes"])
    bundle = tmp_path / "bundle"
    stretch = json.loads((bundle / "manifest.json").read_text())["stretch"]
    forge(host, bundle, *(["jan", "one"] if end == "first" else ["two", "mar"]))
    disguise(host, bundle, stretch={**stretch, end: odd})
    found = verify(bailiff)
    assert not found["hosts"][0]["every_sandbox"]
    assert any("Only the sandboxes with a record from" in note for note in found["notes"])


def test_an_ended_sandbox_cannot_stand_for_a_silent_one(bailiff, tmp_path):
    host = Host(tmp_path / "state")
    host.start("old")
    host.end("old")
    host.start("silent")
    for box, month in ("jan", 1), ("one", 2), ("mar", 3):
        host.time = at(month)
        host.run(box)
    evidence(bailiff, host, *FEBRUARY)
    evidence(bailiff, host, out="all")
    bundle = tmp_path / "bundle"
    shutil.copy(tmp_path / "all/events.csv", bundle)
    stretch = json.loads((bundle / "manifest.json").read_text())["stretch"]
    kept = {1, 2, *range(stretch["first"], stretch["last"] + 1)}
    write_frames(bundle / RECORDS, [host.frames[0], *(
        schema().Frame(event=record) if seq in kept
        else schema().Frame(subtree={"hash": root([record])})
        for seq, record in enumerate(host.records, 1))])
    disguise(host, bundle, sandboxes={"old": "no end", "one": "whole"})
    found = verify(bailiff)
    assert not found["hosts"][0]["every_sandbox"]
    assert any("except any that began earlier" in note for note in found["notes"])


def test_a_sandbox_that_was_silent_throughout_is_there(bailiff, tmp_path):
    host = Host(tmp_path / "state")
    host.start("service")
    for box, month in ("jan", 1), ("one", 2), ("mar", 3):
        host.time = at(month)
        host.run(box)
    host.end("service")
    assert evidence(bailiff, host, *FEBRUARY)["hosts"][0]["every_sandbox"]
    assert list(misdated(tmp_path)) == ["one", "service"]


@pytest.mark.parametrize("live, whole", [(b"one\nservice\n", True), (b"one\nother\n", False)])
def test_a_digest_names_one_that_is_silent_and_still_running(bailiff, tmp_path, live, whole):
    host = Host(tmp_path / "state")
    host.start("service")
    for box, month in ("jan", 1), ("one", 2), ("mar", 3):
        host.time = at(month)
        host.run(box, live_digest=hashlib.sha256(live).digest())
    assert evidence(bailiff, host, *FEBRUARY)["hosts"][0]["every_sandbox"] == whole


def test_the_agents_absences_show(bailiff, tmp_path):
    host = history(tmp_path / "state", jan=at(1), one=at(2))
    host.add(type="agent", action="stop", agent={})
    host.time += 2 * 3600 * 10**9
    host.agent()
    host.run("two", lambda host, _: host.agent())
    found = evidence(bailiff, host, *FEBRUARY)
    assert found["hosts"][0]["agent_away"] == 2
    assert ["agent-away" in row["facts"] for row in rows(tmp_path)] == [False, True]
    text = section(tmp_path, "hosts")
    assert "2 times, for 2 h 0 min" in text
    assert text.index("gone without a word") < text.index("stopped at 2026-02-10T00:00:13Z")


@pytest.fixture
def fleet(tmp_path):
    hosts = [quarter(tmp_path / name, f"{name}.test") for name in "ab"]
    hosts.append(history(tmp_path / "c", "c.test", old=at(1)))
    for host in hosts:
        (tmp_path / f"{host.name}.kept").write_bytes(host.seal())
    return hosts


def gather(bailiff, hosts, *args):
    return bailiff("evidence", "--json", "--out", "bundle", *FEBRUARY, *args,
                   *(f"--state-dir={host.state}" for host in hosts))


def keys(hosts):
    return [f"--key={host.state / 'host.pub'}" for host in hosts]


def test_one_bundle_of_many_hosts(bailiff, tmp_path, fleet):
    fleet[0].key.unlink()
    done = gather(bailiff, fleet, "--expect-host", "a.test", "--expect-host", "d.test")
    assert (done.returncode, done.stderr) == (0, "")
    stranger = Host(tmp_path / "d")
    found = verify(bailiff, *keys([*fleet, stranger]))
    assert found["documents_checked"] and found["absent_hosts"] == ["d.test"]
    assert [(host["name"], host["sandboxes"]) for host in found["hosts"]] == [
        ("a.test", 2), ("b.test", 2), ("c.test", 0)]
    assert [row["host"] for row in rows(tmp_path)] == list("1122")
    assert sum("No log here is signed by" in note for note in found["notes"]) == 1
    assert not any("Not checked" in note or "Nothing signs" in note for note in found["notes"])
    assert all(host["key"] in section(tmp_path, "hosts") for host in found["hosts"])
    assert all(text in section(tmp_path, "conclusion") for text in (
        "d.test: This host was expected, and is absent", "c.test: It has no sandbox in the period",
        "c.test: Its log ends at 2026-01-10"))
    assert "hosts/3/checkpoint" in verify(bailiff, *keys(fleet[:2]), status=1)["fault"]
    assert "two" in bailiff("events", "--state-dir", "bundle/hosts/2").stdout


def test_each_hosts_part_is_checked(bailiff, tmp_path, fleet):
    assert gather(bailiff, fleet).returncode == 0
    bundle = tmp_path / "bundle"
    (bundle / "hosts/2/notes").touch()
    assert "Nothing signs hosts/2/notes" in verify(bailiff)["notes"][-1]
    shutil.copy(bundle / "hosts/1" / RECORDS, bundle / "hosts/3" / RECORDS)
    fleet[0].sign_bundle(bundle)
    assert "in hosts/3/" in verify(bailiff, status=1)["fault"]
    shutil.copytree(bundle / "hosts/1", bundle / "hosts/3", dirs_exist_ok=True)
    fleet[0].sign_bundle(bundle)
    assert "the same log" in verify(bailiff, status=1)["fault"]


def test_a_name_may_be_on_any_host(bailiff, tmp_path, fleet):
    make = ["evidence", "--out", "bundle", *(f"--state-dir={host.state}" for host in fleet)]
    assert bailiff(*make, "--sandbox", "old", "none").returncode == 1
    assert bailiff(*make, "--sandbox", "old", "one").returncode == 0
    assert [row["sandbox"] for row in rows(tmp_path)] == ["one", "one", "old"]
    verify(bailiff)


def test_each_host_continues_its_own_checkpoint(bailiff, tmp_path, fleet):
    kept = [f"--checkpoint={host.name}.kept" for host in fleet]
    for host in fleet:
        host.run("april")
        host.seal()
    assert gather(bailiff, fleet, *kept).returncode == 0
    assert sum("It continues" in note for note in verify(bailiff, *kept)["notes"]) == 3


def test_refusals_leave_nothing(bailiff, tmp_path, fleet):
    done = gather(bailiff, [*fleet, fleet[1]])
    assert done.returncode == 2 and "again" in done.stderr
    collector = Host(tmp_path / "collector")
    for host in fleet:
        host.key.unlink()
    done = gather(bailiff, fleet)
    assert done.returncode == 2 and "--signer" in done.stderr
    assert not list(tmp_path.glob("bundle*"))
    assert gather(bailiff, fleet, "--signer", collector.state).returncode == 0
    verify(bailiff, *keys([collector, *fleet]))


def test_the_sample_of_version_2_is_derived_byte_for_byte(bailiff, tmp_path):
    """Once it is released, a change here needs a new BUNDLE_VERSION."""
    shutil.unpack_archive(ROOT / "tests/samples/bundle-v2.tar.gz", tmp_path)
    assert verify(bailiff)["documents_checked"]
