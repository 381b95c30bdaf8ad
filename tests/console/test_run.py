"""One run's page, and how far it says that the record can be trusted."""

from consoles import SEGMENT, real_frames, real_id, troubled_host
from logbook import schema
from sealed import Host, write_frames


def test_a_build(page, whole):
    page.open(whole, f"/run/{real_id('build')}")
    page.shows("#heading", "build", "failed (3)", "6 denials", "records verify")
    assert page.texts("#warnings p") == []
    page.shows("#denials tr", "/etc/shadow", "Decided by files.deny: /etc/{shadow,gshadow}*")
    page.shows("#denials tr", "answers.txt ×4")
    page.shows("#processes [aria-level='4']", "/usr/bin/cat /etc/shadow", "denied read /etc/shadow")
    page.shows("#files tr", "created", "out/app")
    page.shows("#files tr", "removed", "old.txt")
    page.shows("#about", "Started by root", "task=build")
    assert page.texts("#connections .empty") == ["None."]
    page.find("#timeline summary").click()
    moments = page.texts("#timeline tbody tr")
    assert "start" in moments[0] and "end" in moments[-1]


def test_requests_connections_secrets_and_grants(page, whole):
    page.open(whole, f"/run/{real_id('agent')}")
    page.shows("#requests tr", "POST https://api.test/v1/messages", "200", "API_KEY", "curl")
    page.shows("#requests header", "secret API_KEY went to api.test")
    page.shows("#connections tr", "open.test:80", "network.allow: open.test:80")
    page.shows("#denials tr", "GET https://api.test/admin", "To allow it network.requests:")
    page.script("document.querySelectorAll('#grants details').forEach(more => more.open = true)")
    page.shows("#grants tr", "network.allow: unused.test:443 0")


def assert_not_clean(page, why):
    page.shows("#warnings", why)
    assert page.texts("main .good") == []
    assert "None." not in page.texts(".empty")


def test_an_altered_record_is_not_shown_as_clean(page, replay, serve):
    replay.play()
    frames = [schema().Frame.FromString(frame.SerializeToString()) for frame, _ in real_frames()]
    place = next(place for place, (_, event) in enumerate(real_frames())
                 if event.sandbox == "build" and event.target == b"/etc/shadow")
    frames[place].event = frames[place].event.replace(b"/etc/shadow", b"/etc/window")
    write_frames(replay.state / SEGMENT, frames)
    page.open(serve(replay.state), f"/run/{real_id('build')}")
    assert_not_clean(page, "These records do not verify")


def test_a_log_without_its_key_is_not_shown_as_clean(page, replay, serve):
    replay.play()
    (replay.state / "host.pub").unlink()
    page.open(serve(replay.state), f"/run/{real_id('sort-1')}")
    assert_not_clean(page, "These records are not verified")


def test_records_that_were_never_signed_are_not_shown_as_clean(page, serve, tmp_path):
    host = Host(tmp_path / "state")
    host.seal()
    host.run("late")
    write_frames(host.state / SEGMENT, host.frames)
    page.open(serve(host.state), "/run/late")
    assert_not_clean(page, "The record is in doubt")
    page.shows("#heading", "signature overdue")


def test_a_failed_probe_is_not_shown_as_clean(page, serve, tmp_path):
    host = Host(tmp_path / "state")
    host.start("leaky")
    host.probe("leaky", write={"outcome": "failed", "verdict": "ALLOWED", "error": 0})
    host.end("leaky")
    host.seal()
    page.open(serve(host.state), "/run/leaky")
    assert_not_clean(page, "The sandbox may not have held")
    assert "incomplete" not in page.shows("#heading", "failed its probe")


def test_a_loss_shows_on_every_page(page, replay, serve, tmp_path):
    replay.play()
    console = serve(replay.state, troubled_host(tmp_path / "troubled").state)
    page.open(console)
    page.shows("#attention li", "troubled.test", "lost")
    page.shows(".host", "troubled.test", "Lost 12")
    page.shows("#attention li", "Incomplete records", "lossy")
    page.shows("#hour", "The record is incomplete")
    assert "troubled.test" in page.texts(".host")[0] and page.texts("#calm") == []
    page.open(console, "/runs?host=troubled.test")
    page.shows("#results tr", "lossy", "events lost unknown")
    page.shows("#results tr", "whole", "succeeded 0")
    page.open(console, "/runs?denied=1")
    page.shows("#listing", "1 other run may match too")
    page.open(console, "/new")
    page.shows("#listing", "1 other run may have something new")
    page.open(console, "/runs?by=task")
    page.shows("#results tr", "sort", "1 or more")
    page.open(console, "/run/lossy")
    assert_not_clean(page, "The record is incomplete")
