"""The name gate against a resolver and a workload that misbehave."""

import itertools
import select
import socket
import struct
from datetime import datetime, timedelta
from errno import EPERM
from pathlib import Path

import pytest

from harness import assert_denied, assert_works
from network import Server, bound, far_host
from resolvers import (CNAME, FORMERR, NOTIMP, NXDOMAIN, OPT, SERVFAIL, TXT, Scripted, address,
                       configured, query, record, wire)

RESOLVER, MUTE, GRACE = "203.0.113.54", "203.0.113.57", 3
PATIENCE = timedelta(seconds=3)
POLICY = {"network": {"allow": ["*.ok.test", "udp://*.ok.test"]}}
SETTINGS = Path("/etc/bailiff/agent.yaml")
ASK = """
    s = socket.socket(2, 2)
    s.settimeout(20)
    def ask(message):
        s.sendto(bytes.fromhex(message), (resolver, 53))
        return s.recv(65535)
"""


@pytest.fixture(scope="module")
def resolver():
    SETTINGS.parent.mkdir(exist_ok=True)
    SETTINGS.write_text(f"name_grace: {GRACE}s\n")
    server = Scripted(RESOLVER)
    yield server
    server.close()
    SETTINGS.unlink()


@pytest.fixture(scope="module")
def box(workers, resolver):
    return workers(POLICY, prefix=configured(f"nameserver {RESOLVER}\n"))


@pytest.fixture(scope="module")
def neighbour(workers, resolver):
    """Its first resolver is not there, and its second says nothing."""
    silent = Server("203.0.113.55", 53)
    worker = workers(POLICY, prefix=configured("".join(
        f"nameserver {host}\n" for host in ("203.0.113.56", silent.host, RESOLVER))))
    worker.silent = silent
    return worker


@pytest.fixture
def bare(workers):
    return workers(None)


def ask(worker, message):
    outcome = worker.do(ASK + "    result = ask(message).hex()", resolver=RESOLVER,
                        message=message.hex())
    assert outcome.errno == 0
    outcome.reply = bytes.fromhex(outcome.result)
    outcome.code = outcome.reply[3] & 15
    return outcome


def test_nothing_that_the_workload_chose_goes_upstream(box, resolver):
    resolver.answers["plain.ok.test"] = lambda: [address("plain.ok.test", "203.0.113.40")]
    extra = [record("smuggled.test", TXT, b"\6secret"),
             b"\0" + struct.pack("!HHIHHH", OPT, 4000, 0x8000, 10, 65001, 6) + b"secret"]
    resolver.queries.clear()
    for _ in range(3):
        message = query("PlAiN.oK.TeSt", number=0x1234, extra=extra)
        reply = ask(box, message[:2] + b"\1\x30" + message[4:] + b"secret").reply
        assert reply[:2] == b"\x12\x34" and wire("PlAiN.oK.TeSt") in reply and reply[3] & 15 == 0
    fresh = query("plain.ok.test", extra=[b"\0" + struct.pack("!HHIH", OPT, 1232, 0, 0)])
    assert {seen[2:] for seen in resolver.queries} == {fresh[2:]}
    assert {seen[:2] for seen in resolver.queries} != {b"\x12\x34"}


def test_unrelated_records_grant_nothing(box, bare, resolver):
    wanted, stray = Server("203.0.113.41"), Server("203.0.113.42")
    resolver.answers["mixed.ok.test"] = lambda: [
        address("other.ok.test", stray.host), address("end.test", wanted.host),
        record("mixed.ok.test", CNAME, wire("end.test")), address("mixed.ok.test.x", stray.host)]
    assert b"other" not in ask(box, query("mixed.ok.test")).reply
    code = "socket.create_connection(tuple(to))"
    assert_works(box, code, to=wanted.address)
    assert_denied(box, bare, code, EPERM, {"target": stray.target}, stray.received,
                  to=stray.address)


def test_a_name_that_rotates_through_hundreds_of_addresses(box, resolver):
    server, numbers = Server("0.0.0.0"), itertools.count(256)
    resolver.answers["spin.ok.test"] = lambda: [
        address("spin.ok.test", "10.77.{}.{}".format(*divmod(next(numbers), 256)), ttl=0)]
    assert_works(box, "for _ in range(200): socket.socket().connect(('spin.ok.test', port))",
                 seconds=240, port=server.port)
    assert server.received()[0] == 200


@pytest.mark.parametrize("ttl", [0, 1])
def test_open_connections_outlive_a_grant_and_new_ones_do_not(box, resolver, ttl):
    server, name = Server(f"203.0.113.{43 + ttl}"), f"ttl{ttl}.ok.test"
    resolver.answers[name] = lambda: [address(name, server.host, ttl)]
    box.begin("""
        to = (socket.gethostbyname(name), port)
        stream, datagrams = socket.create_connection(to), socket.socket(2, 2)
        datagrams.connect(to)
        time.sleep(1.2)
        socket.create_connection(to)
        time.sleep(grace)
        stream.send(b"x")
        datagrams.send(b"y")
        result = datagrams.recv(1).decode()
        socket.create_connection(to)
    """, name=name, port=server.port, grace=GRACE - 1)
    server.udp.settimeout(30)
    server.udp.sendto(*server.udp.recvfrom(1))
    server.udp.setblocking(False)
    outcome = box.end()
    assert (outcome.errno, outcome.result, server.received()) == (EPERM, "y", (2, b"x"))
    assert [record["target"] for record in outcome.denials] == [server.target]


def test_the_oldest_grants_make_room_and_a_neighbours_stay(box, neighbour, resolver):
    first = Server("10.77.32.0")
    blocks = itertools.count(32)
    resolver.answers["first.ok.test"] = lambda: [address("first.ok.test", first.host)]
    resolver.answers["big.ok.test"] = lambda: [
        b"\xc0\x0c" + address("", f"10.77.{block}.{n}")[2:]
        for block in [next(blocks)] for n in range(256)]
    code = "socket.create_connection(tuple(to))"
    ask(neighbour, query("first.ok.test"))
    box.do(ASK + "    for _ in range(17): ask(message)", resolver=RESOLVER, seconds=120,
           message=query("big.ok.test").hex())
    assert box.do(code, to=first.address).errno == EPERM
    last = Server("10.77.48.255")
    assert_works(box, code, to=last.address)
    assert_works(neighbour, code, to=first.address)


@pytest.mark.parametrize("message, code", [
    (query("x.ok.test")[:-3], FORMERR),
    (query("x.ok.test")[:12] + b"\xc0\x0c\0\1\0\1", FORMERR),
    (struct.pack("!6H", 7, 0, 0, 0, 0, 0), FORMERR),
    (struct.pack("!6H", 7, 0, 2, 0, 0, 0) + query("x.ok.test")[12:] + query("no")[12:], FORMERR),
    (query("x.ok.test") + bytes(5000), FORMERR),
    (b"\0\7\x28\0" + query("x.ok.test")[4:], NOTIMP),
    (query("x.ok.test", 65280), NOTIMP),
    (query("x.ok.test")[:-1] + b"\3", NOTIMP),
    (query("x")[:12] + b"\4x.ok\4test\0\0\1\0\1", NXDOMAIN),
    (query("\x1b[2J\0.ok.test"), NXDOMAIN),
], ids=lambda value: "" if isinstance(value, bytes) else None)
def test_odd_queries_get_an_error_and_go_nowhere(box, resolver, message, code):
    resolver.queries.clear()
    outcome = ask(box, message)
    assert (outcome.code, outcome.reply[:2], resolver.queries) == (code, b"\0\7", [])
    assert [record["type"] for record in outcome.events].count("dns") == 1


def test_an_oversized_query_does_not_spoil_its_stream(box):
    messages = [query("x.ok.test") + bytes(60000), query("secret.test")]
    data = b"".join(struct.pack("!H", len(each)) + each for each in messages)
    outcome = box.do("""
        s = socket.create_connection((resolver, 53))
        s.sendall(bytes.fromhex(data))
        replies = s.makefile("rb")
        result = [replies.read(int.from_bytes(replies.read(2), "big"))[3] & 15 for _ in "ab"]
    """, resolver=RESOLVER, data=data.hex())
    assert outcome.result == [FORMERR, NXDOMAIN]


@pytest.mark.parametrize("answer", [
    None, b"\x81\x80\0\1\xff\xff" + bytes(20), b"\x81\x85" + bytes(8), b"\x83\x80" + bytes(8),
], ids=["silence", "garbage", "refused", "truncated"])
def test_a_broken_resolver_gives_a_prompt_failure(box, resolver, answer):
    resolver.answers["broken.ok.test"] = lambda: answer
    outcome = box.do(ASK + """
    began = time.monotonic()
    result = ask(message)[3] & 15, time.monotonic() - began
    """, resolver=RESOLVER, message=query("broken.ok.test").hex())
    assert outcome.result[0] == SERVFAIL and outcome.result[1] < 4.5
    assert [record["detail"] for record in outcome.events if record["type"] == "dns"] == \
        ["A SERVFAIL"]


def test_the_next_resolver_is_tried(neighbour, resolver):
    resolver.answers["next.ok.test"] = lambda: [address("next.ok.test", "203.0.113.45")]
    assert ask(neighbour, query("next.ok.test")).code == 0
    assert b"next" in neighbour.silent.received()[1]


def test_waiting_lookups_hold_up_no_neighbour_and_no_event(box, workers, resolver):
    """A lookup waits for only so long, so the neighbour's has no other resolver to try first."""
    resolver.answers["quick.ok.test"] = lambda: [address("quick.ok.test", "203.0.113.46")]
    waiter = workers(POLICY, prefix=configured(f"nameserver {MUTE}\n"))
    upstream = set()

    def hear():
        message, source = mute.recvfrom(512)
        upstream.add((source, message[:2]))

    with bound(MUTE, 53, socket.SOCK_DGRAM, far_host()) as mute:
        mute.settimeout(20)
        waiter.begin(ASK + """
    s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    for _ in range(140):
        s.sendto(bytes.fromhex(message), (resolver, 53))
    result = [s.recv(512)[3] & 15 for _ in range(140)]
    """, resolver=MUTE, message=query("slow.ok.test").hex())
        while len(upstream) < 128:
            hear()
        quick = ask(box, query("quick.ok.test"))
        outcome = waiter.end()
        while select.select([mute], [], [], 0)[0]:
            hear()
    assert quick.code == 0 and outcome.result == [SERVFAIL] * 140
    slow = [record for record in outcome.events if record["type"] == "dns"]
    answered = next(record["seq"] for record in quick.events if record["type"] == "dns")
    assert answered < max(record["seq"] for record in slow)
    # On a slow machine the first give up before the last arrive, and rightly make room for them.
    times = [datetime.fromisoformat(record["time"]) for record in slow]
    assert len(upstream) <= 128 + sum(max(times) - time >= PATIENCE for time in times)
