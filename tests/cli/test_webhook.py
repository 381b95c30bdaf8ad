"""Webhooks, against a receiver on loopback."""

import base64
import hmac
import json
import re
import subprocess
import time

import pytest

from exporting import command, cursor, exporting, once
from harness import wait_for
from logbook import HOSTILE, Log
from monitoring import Receiver, free_port, get

CONSOLE = "https://console.example.com/bailiff"
LAST = int(time.time())
TOKEN = "T0001/B0002/SeCrEtPaRt"
MARKUP = ("<!channel> <@U1> @here <https://example.com|x> http://example.com &lt; `a` :smile: "
          '"\n• TRIPPED')


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def to(receiver, **settings):
    return {"type": "webhook", "url": receiver.url, **settings}


def trip(log, sandbox, target=b"/answers", audit=False, **fields):
    log.add(sandbox, type="sandbox", action="trip", target=target, **{"rule": "on_deny", **fields},
            trip={"then": "kill", "audit": audit, "type": "file", "action": "read"})


def sent(log, receiver, **settings):
    done = once(log.state, out=to(receiver, **settings))
    assert (done.returncode, done.stderr) == (0, "")
    return [body.get("data", body) for body in receiver.bodies]


def private(path, content):
    path.write_bytes(content)
    path.chmod(0o600)


def counted(counts):
    return {key: number for key, number in counts.items() if number}


def texts(body):
    return [block["text"]["text"] for block in body["blocks"] if block["type"] == "section"]


def busy(log):
    box = log.start("box", labels={"task": b"t1"})
    log.decide(box, "/usr/lib/a", verdict="ALLOWED")
    log.decide(box, "/expected", quiet=True)
    log.decide(box, "/etc/shadow", count=2)
    log.decide(box, "/etc/shadow")
    trip(log, box)
    log.add(box, type="loss", action="lost", count=7)
    log.end(box)
    log.frame(checkpoint=b"origin\n8\nroot\n")
    log.add(type="agent", action="alarm", detail="the disk is full", time=LAST * 10**9)


def test_a_message_has_only_what_calls_for_a_person(log, receiver):
    busy(log)
    [data] = sent(log, receiver, console_url=CONSOLE + "/")
    assert receiver.bodies[0]["type"] == "bailiff.records"
    assert data.items() >= {"host": "a.test", "log_id": "loga", "first_seq": 5, "last_seq": 10,
                            "omitted_sandboxes": 0, "bare": False}.items()
    assert counted(data["counts"]) == {"trips": 1, "denied": 3, "lost": 7, "alarms": 1}
    box, host = data["groups"]
    assert box.items() >= {"sandbox": "box", "sandbox_id": "box-id", "labels": {"task": "t1"},
                           "url": f"{CONSOLE}/run/box-id", "omitted": 0}.items()
    assert [(record["action"], record.get("target"), record.get("count"))
            for record in box["records"]] == [("trip", "/answers", None),
                                              ("read", "/etc/shadow", 3), ("lost", None, 7)]
    assert host["records"][0]["detail"] == "the disk is full" and "url" not in host
    assert (cursor(log.state)["seq"], cursor(log.state)["sent"]) == (10, 5)
    assert len(sent(log, receiver)) == 1


@pytest.mark.parametrize("filter, counts", [
    ({"verdict": "allowed"}, {"trips": 1, "allowed": 1, "lost": 7, "alarms": 1}),
    ({"type": "net"}, {"trips": 1, "lost": 7, "alarms": 1}),
    ({"type": "sandbox"}, {"trips": 1, "lost": 7, "alarms": 1, "other": 2}),
    ({"label": "task=t2"}, {"alarms": 1}),
])
def test_no_type_or_verdict_hides_a_trip_a_loss_or_an_alarm(log, receiver, filter, counts):
    busy(log)
    [data] = sent(log, receiver, filter=filter)
    assert counted(data["counts"]) == counts


def test_what_slack_gets(log, receiver):
    busy(log)
    [body] = sent(log, receiver, format="slack", console_url=CONSOLE)
    assert texts(body) == [
        "bailiff on a.test: 1 trip, 1 alarm, 7 lost, 3 denied "
        + time.strftime("(up to %F %R UTC)", time.gmtime(LAST)),
        "Sandbox box (task=t1): 1 trip, 7 lost, 3 denied\n"
        "• TRIPPED, then kill: read /answers, rule on_deny\n"
        "• denied read /etc/shadow, rule default, by /usr/bin/cat (×3)\n"
        "• loss lost (×7)",
        'The host: 1 alarm\n• agent alarm, "the disk is full"']
    assert body["blocks"][2]["elements"] == [
        {"type": "mrkdwn", "text": f"<{CONSOLE}/run/box-id|Open in the console>", "verbatim": True}]
    assert body["text"] == texts(body)[0]
    assert not body["unfurl_links"] and not body["unfurl_media"]


def test_a_workloads_text_is_no_markup_and_breaks_no_limit(log, receiver):
    names = [MARKUP.encode(), HOSTILE, "é<".encode() * 2000]
    labels = {f"{MARKUP}{number}": names[0] for number in range(9)}
    log.decide(log.start("odd", sandbox_id="x|y> <!here"), "/a")
    for number in range(9):
        box = log.start(MARKUP, f"id{number}", labels=labels)
        for name in names * 2:
            log.decide(box, name, destination=name, rule=MARKUP, detail=MARKUP, actor={"exe": name})
        if number >= 4:
            trip(log, box, names[-1], rule=MARKUP, actor={"exe": names[-1]})
    [body] = sent(log, receiver, format="slack", console_url=CONSOLE)
    assert body["text"].startswith("bailiff on a.test: 5 trips, 55 denied (")
    assert len(body["blocks"]) == 20 and len(receiver.requests[0].raw) < 12_000
    for block in body["blocks"]:
        if block["type"] == "context":
            [link] = block["elements"]
            assert re.fullmatch(rf"<{CONSOLE}/run/id\d\|Open in the console>", link["text"])
        else:
            assert (block["text"]["type"], block["text"]["emoji"]) == ("plain_text", False)
    shown = "\n".join(texts(body))
    assert not re.search(r"[<>&@`\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|:/|:\w+:", shown)
    assert shown.count("\n• TRIPPED") == 5 and r"\x3c!channel\x3e" in shown
    assert "http[:]//example.com" in shown


def test_a_flood_is_one_message_that_counts_it_all_and_lists_the_trip(log, receiver):
    boxes = [log.start(f"box{number}") for number in range(30)]
    for number in range(3000):
        log.decide(boxes[number % 30], f"/no/{number}", count=2)
    trip(log, boxes[-1])
    [data] = sent(log, receiver)
    assert counted(data["counts"]) == {"denied": 6000, "trips": 1}
    assert [group["sandbox"] for group in data["groups"]] == ["box29"] + [
        f"box{number}" for number in range(5)]
    assert data["omitted_sandboxes"] == 24
    assert [(len(group["records"]), group["omitted"]) for group in data["groups"][:2]] == [
        (1, 200), (3, 194)]


def test_every_trip_is_listed_at_a_message_a_second(log, receiver):
    for number in range(7):
        trip(log, log.start(f"box{number}"), audit=True)
    assert [group["sandbox"] for data in sent(log, receiver) for group in data["groups"]] == [
        f"box{number}" for number in range(7)]
    first, second = receiver.requests
    assert second.time - first.time > 0.9


def test_denials_wait_for_the_interval_but_a_trip_and_a_stop_do_not(log, receiver):
    box = log.start("box")
    log.decide(box, "/first")
    with exporting(log.state, out=to(receiver)):
        wait_for(lambda: receiver.bodies)
        for number in range(8):
            log.decide(box, f"/no/{number}")
            time.sleep(0.2)
        assert len(receiver.bodies) == 1 and cursor(log.state)["seq"] == 3
        trip(log, box)
        wait_for(lambda: len(receiver.bodies) == 2)
        log.decide(box, "/last")
    assert [counted(body["data"]["counts"]) for body in receiver.bodies] == [
        {"denied": 1}, {"denied": 8, "trips": 1}, {"denied": 1}]


@pytest.mark.parametrize("filter, denied", [({}, 1), ({"since": "1d"}, 2)])
def test_a_new_webhook_begins_an_hour_back_even_after_a_failure(tmp_path, receiver, filter, denied):
    log, old = Log(tmp_path), time.time_ns() - 7200 * 10**9
    box = log.start("box", time=old)
    log.decide(box, "/old", time=old)
    log.decide(box, "/new")
    receiver.script.append((404, {}, b""))
    assert once(log.state, out=to(receiver, filter=filter)).returncode == 1
    assert sent(log, receiver, filter=filter)[0]["counts"]["denied"] == denied
    assert "since" not in cursor(log.state)


@pytest.mark.parametrize("alarm", ["alarm", "probe-failed"])
def test_an_alarm_is_not_crowded_out(log, receiver, alarm):
    for action in ["gap"] * 4 + ["unconfined"] * 9 + [alarm]:
        log.add(type="agent", action=action)
    [host] = sent(log, receiver)[0]["groups"]
    assert counted(host["counts"]) == {"gaps": 4, "unconfined": 9, "alarms": 1}
    assert [record["action"] for record in host["records"]] == [
        "unconfined", "unconfined", alarm, "gap", "gap", "gap"]


def test_a_repeat_counts_for_its_own_program(log, receiver):
    box = log.start("box")
    for pid, exe in enumerate([b"/cat", b"/python", b"/python"], 1):
        log.decide(box, "/no", actor={"pid": pid, "exe": exe})
    assert [(record["exe"], record["count"], record.get("pid"))
            for record in sent(log, receiver)[0]["groups"][0]["records"]] == [
        ("/cat", 1, 1), ("/python", 2, None)]


def test_records_that_retention_took_are_counted_as_lost(log, receiver):
    assert sent(log, receiver) == []
    log.decide(log.start("box"), "/gone")
    log.rotate()
    log.path(1).unlink()
    assert once(log.state, out=to(receiver)).returncode == 1
    assert counted(receiver.bodies[0]["data"]["counts"]) == {"lost": 2}


def test_each_attempt_is_signed_with_each_secret_under_one_id(log, receiver, tmp_path):
    keys = [bytes(range(size)) for size in (24, 32, 64)]
    private(tmp_path / "secret", b"\xef\xbb\xbf# newest first\r\n" + b" \r\n\r\n".join(
        b"whsec_" + base64.b64encode(key) for key in keys))
    log.decide(log.start("box"), HOSTILE)
    receiver.script.append((429, {"Retry-After": 1}, b""))
    with exporting(log.state, out=to(receiver, secret_file=tmp_path / "secret")):
        wait_for(lambda: receiver.bodies)
    first, second = receiver.requests
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert second.time - first.time > 0.9
    for request in first, second:
        name, stamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
        assert abs(int(stamp) - request.time) < 5
        assert request.headers["Content-Type"] == "application/json"
        assert request.headers["webhook-signature"].split() == [
            "v1," + base64.b64encode(
                hmac.digest(key, f"{name}.{stamp}.".encode() + request.raw, "sha256")).decode()
            for key in keys]


@pytest.mark.parametrize("key, text, message", [
    ("secret_file", b"", "must hold secrets"),
    ("secret_file", b"whsec_SeCrEtPaRtxx\n", "24 to 64 random bytes"),
    ("secret_file", b"whsec_" + b"A" * 32 + b"\nSeCrEtPaRt\n", "must hold secrets"),
    ("secret_file", b"whsec_" + b"A" * 32, "open to every user"),
    ("url_file", b"127.0.0.1/SeCrEtPaRt\n", "must hold one line"),
    ("url_file", "http://127.0.0.1/SeCrEtPaRt".encode("utf-16"), "save it as UTF-8"),
])
def test_nothing_is_sent_or_lost_with_a_bad_file(log, receiver, tmp_path, key, text, message):
    private(tmp_path / "file", text)
    if "every user" in message:
        (tmp_path / "file").chmod(0o644)
    log.decide(log.start("box"), "/no")
    place = {"type": "webhook"} if key == "url_file" else to(receiver)
    done = once(log.state, out={**place, key: tmp_path / "file"})
    assert done.returncode == 1 and message in done.stderr and "SeCrEt" not in done.stderr
    assert not receiver.requests and sent(log, receiver)[0]["counts"]["denied"] == 1


def test_a_name_that_the_receiver_rejects_blocks_no_message(log, receiver):
    busy(log)
    receiver.usual = lambda request: (403, {}, b"") if b"shadow" in request.raw else receiver.OK
    done = once(log.state, out=to(receiver, console_url=CONSOLE))
    assert done.returncode == 0 and "accepted only without its names: HTTP 403" in done.stderr
    [data] = [body["data"] for body in receiver.bodies]
    assert data["bare"] and data["groups"][0]["url"] == f"{CONSOLE}/run/box-id"
    assert data["groups"][0]["records"][0]["trip"]["then"] == "kill"


@pytest.mark.parametrize("reply, message", [
    ((400, {}, b"invalid_payload"), "HTTP 400: invalid_payload"),
    ((404, {}, f"Cannot POST /{TOKEN}".encode()), "HTTP 404"),
    ((302, {"Location": f"/{TOKEN}/x"}, b""), "HTTP 302"),
    ("drop", "Server returned nothing"),
])
def test_a_failure_keeps_the_trip_and_never_shows_the_url(log, receiver, tmp_path, reply, message):
    private(tmp_path / "url", f"\ufeff{receiver.url}/{TOKEN}\r\n".encode())
    settings = {"type": "webhook", "format": "slack", "url_file": tmp_path / "url"}
    for number in range(5):
        trip(log, log.start(f"box{number}"))
    receiver.usual, port = reply, free_port()
    with exporting(log.state, {"listen": port}, out=settings) as process:
        wait_for(lambda: cursor(log.state).get("failures"))
        shown = get(port, "/metrics")[1] + get(port, "/healthz")[1] + json.dumps(cursor(log.state))
    assert message in process.said and "SeCrEt" not in shown + process.said
    assert {request.path for request in receiver.requests} == {f"/{TOKEN}"}
    receiver.usual = receiver.OK
    assert once(log.state, out=settings).returncode == 0
    assert receiver.bodies[-1]["text"].startswith("bailiff on a.test: 5 trips (")


@pytest.mark.parametrize("settings, message", [
    ({}, 'either a "url" or a "url_file"'),
    ({"url": "http://a.test", "url_file": "/a"}, 'either a "url" or a "url_file"'),
    ({"format": "slack", "url": f"https://a.test/{TOKEN}"}, "a Slack URL is a secret"),
    ({"url": f"a.test/{TOKEN}"}, "must be http://HOST"),
    ({"url_file": f"https://a.test/{TOKEN}"}, "must name the file"),
    ({"url_file": "/a", "secret_file": "whsec_SeCrEtPaRt"}, "must name the file"),
    ({"url_file": "/a", "console_url": "http://a.test/?token=SeCrEt"}, "with no token"),
    ({"url_file": "/a", "console_url": "http://a.test/#SeCrEt"}, "with no token"),
    ({"url_file": "/a", "console_url": "http://a.test/|>"}, "must be an address"),
    ({"url_file": "/a", "interval": "2h"}, "from 1s to 1h"),
    ({"url_file": "/a", "format": "ocsf"}, "use json or slack"),
])
def test_bad_settings(log, settings, message):
    done = subprocess.run(command(log.state, {"exporters": {"a": {"type": "webhook", **settings}}},
                                  "--once"), text=True, capture_output=True, timeout=60)
    assert done.returncode == 2 and message in done.stderr and "SeCrEt" not in done.stderr
