"""A run is credited with an earlier run's probe only as far as the signed records say so."""

import pytest

from logbook import schema
from sealed import STRICT, Host, disguise, evidence, read_frames, write_frames
from test_claims import rows, section
from test_evidence import ALL, having

TEMPLATE, OTHER = b"\1" * 32, b"\2" * 32
HOUR = 3600 * 10**9


def relying(host, box, during=lambda: None, template=TEMPLATE):
    host.start(box, template_digest=template, probed_in="first")
    during()
    host.execute(box)
    host.end(box)


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path / "state")
    host.approve(STRICT)
    host.run("first", template_digest=TEMPLATE)
    relying(host, "second", lambda: host.summary("first", TEMPLATE))
    host.summary("stranger", OTHER)
    host.run("between")
    host.time += HOUR
    return host


@pytest.mark.parametrize("args", [["--sandbox", "second"], ["--sandbox", "third"],
                                  ["--since", "2026-01-01T09:30:00Z"]])
def test_the_probed_run_may_be_outside_the_bundle(bailiff, agree, host, tmp_path, args):
    relying(host, "third")
    found = evidence(bailiff, host, *args)
    assert having(found, "supported") == ALL and found["sandboxes"] == 1
    assert "probe-shared" in found["controls"]["AC-3"]["observed"]
    assert "strict (010101010101) first" in section(tmp_path, "probes")
    assert "forbidden-read denied" in section(tmp_path, "probes")
    assert "stranger" not in (tmp_path / "bundle/events.csv").read_text()
    assert agree(tmp_path / "bundle", host.state / "host.pub")


def test_what_gets_no_credit(bailiff, host, tmp_path):
    relying(host, "unlike", template=OTHER)
    relying(host, "reloaded", lambda: host.start("reloaded", action="reload", probed_in="first",
                                                 template_digest=TEMPLATE))
    host.start("silent", template_digest=TEMPLATE)
    host.end("silent")
    relying(host, "breached",
            lambda: host.probe("breached", read={"outcome": "failed", "error": 0}))
    host.agent()
    relying(host, "restarted")
    evidence(bailiff, host)
    assert {row["sandbox"]: row["AC-3"] for row in rows(tmp_path)} == {
        "first": "supported", "second": "supported", "between": "supported",
        "unlike": "no evidence", "reloaded": "no evidence", "silent": "no evidence",
        "breached": "contradicted", "restarted": "no evidence"}


def test_neither_verifier_takes_a_changed_summary(bailiff, agree, host, tmp_path):
    evidence(bailiff, host, "--sandbox", "second")
    records = tmp_path / "bundle/log/0000000001.log"
    frames = read_frames(records)
    for frame in frames:
        if (event := schema().Event.FromString(frame.event)).action == "summary":
            del event.shared_probe.results[0]
            frame.event = event.SerializeToString()
    write_frames(records, frames)
    disguise(host, tmp_path / "bundle")
    assert not agree(tmp_path / "bundle", host.state / "host.pub")
