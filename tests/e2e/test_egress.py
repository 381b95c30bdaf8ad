"""Connecting and sending to other hosts, by address."""

import ipaddress
import socket
from errno import EPERM, EPROTONOSUPPORT
from pathlib import Path

import pytest

from harness import BINARY, assert_denied, assert_works, matches, wait_for
from network import NEAR, Server, bound, far_host, inside

PROGRAMS = Path(BINARY).parent / "e2e"
OK, NO, DENIED = "203.0.113.10", "203.0.113.200", "203.0.113.13"
OK6, NO6 = "2001:db8:2::10", "2001:db8:2::1:20"
BLOCK = "203.0.113.0/25:20000-29999"
POLICY = {
    "exec": {"allow": [PROGRAMS]},
    "process": {"allow": ["io_uring"]},
    "network": {
        "allow": [BLOCK, f"udp://{BLOCK}", f"icmp://{OK}", f"icmp://[{OK6}]",
                  "[2001:db8:2::/112]", "udp://[2001:db8:2::/112]"],
        "deny": [DENIED],
    },
}
MAKE = "s = socket.socket(10 if ':' in to[0] else 2, {}); to = tuple(to)\n"
TCP, UDP = MAKE.format("socket.SOCK_STREAM"), MAKE.format("socket.SOCK_DGRAM")
WAYS = {
    "connect": (TCP + "s.connect(to); s.send(b'x')", "tcp", "connect"),
    "fast open": (TCP + "s.sendto(b'x', socket.MSG_FASTOPEN, to)", "tcp", "connect"),
    "deferred": (TCP + "s.setsockopt(6, 30, 1); s.connect(to); s.send(b'x')", "tcp", "connect"),
    "sendto": (UDP + "s.sendto(b'x', to)", "udp", "send"),
    "sendmsg": (UDP + "s.sendmsg([b'x'], [], 0, to)", "udp", "send"),
    "connected": (UDP + "s.connect(to); s.send(b'x')", "udp", "send"),
}


@pytest.fixture
def box(workers, user):
    return workers(POLICY, user)


def arrives(server, data=b"x"):
    wait_for(lambda: server.received()[1] == data)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("ok, no", [(OK, NO), (OK6, NO6)])
def test_only_allowed_addresses_are_reached(box, bare, way, ok, no):
    code, protocol, action = WAYS[way]
    ok, no = Server(ok), Server(no)
    event = {"type": "net", "action": action, "protocol": protocol, "target": no.target,
             "rule": "default"}
    outcome = assert_denied(box, bare, code, EPERM, event, no.received, to=no.address)
    assert outcome.denials[0]["pid"] == outcome.pid
    arrives(no)
    logged = [record for record in assert_works(box, code, to=ok.address).events
              if record["type"] == "net"]
    assert [(record["target"], record["verdict"]) for record in logged] == [(ok.target, "allowed")]
    arrives(ok)


@pytest.mark.parametrize("host, port, rule", [
    (OK, 19999, "default"), (OK, 30000, "default"), (DENIED, None, f"network.deny: {DENIED}"),
])
@pytest.mark.parametrize("way", ["connect", "sendto"])
def test_ports_and_denies_narrow_a_block(box, bare, way, host, port, rule):
    server = Server(host, port)
    assert_denied(box, bare, WAYS[way][0], EPERM, {"target": server.target, "rule": rule},
                  server.received, to=server.address)
    server.close()


def test_each_message_of_a_batch_is_judged(box, bare):
    code = """
        s, keep = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), []
        def at(data):
            keep.append(ctypes.create_string_buffer(data))
            return ctypes.addressof(keep[-1])
        batch = b"".join(struct.pack(
            "PIPNPNi4xI4x", at(b"\\2\\0" + struct.pack("!H4s8x", port, socket.inet_aton(host))), 16,
            at(struct.pack("PN", at(b"x"), 1)), 1, 0, 0, 0, 0) for host, port in to)
        result = checked(libc.sendmmsg(s.fileno(), batch, len(to), 0))
    """
    ok, no = Server(OK), Server(NO)
    outcome = box.do(code, to=[ok.address, no.address, ok.address])
    assert outcome.result == 1
    assert [record["target"] for record in outcome.denials] == [no.target]
    arrives(ok)
    assert no.received() == (0, b"")
    assert bare.do(code, to=[ok.address, no.address]).result == 2
    arrives(no)


def test_a_connected_socket_cannot_send_elsewhere(box, bare):
    ok, no = Server(OK), Server(NO)
    code = UDP + "s.connect(tuple(first)); s.send(b'x'); s.sendto(b'x', to)"
    assert_denied(box, bare, code, EPERM, {"target": no.target}, no.received, to=no.address,
                  first=ok.address)


@pytest.mark.parametrize("way", ["connect", "sendto", "connected"])
def test_a_mapped_address_is_the_ipv4_one(workers, box, bare, user, way):
    ok, no = Server(OK), Server(NO)
    all_ipv6 = workers({"network": {"allow": ["[::/0]", "udp://[::/0]"]}}, user)
    for worker in (all_ipv6, box):
        assert_denied(worker, bare, WAYS[way][0], EPERM, {"target": no.target},
                      no.received, to=[f"::ffff:{NO}", no.port])
        arrives(no, b"x" * (1 + (worker is box)))
    assert_works(box, WAYS[way][0], to=[f"::ffff:{OK}", ok.port])
    arrives(ok)


@pytest.mark.parametrize("asked, reached", [
    ("0.0.0.0", "127.0.0.1"), ("::", "::1"), ("::ffff:0.0.0.0", "127.0.0.1"),
])
@pytest.mark.parametrize("way", ["connect", "sendto"])
def test_no_address_means_this_host(box, bare, way, asked, reached):
    server = Server(reached, far=False)
    assert_denied(box, bare, WAYS[way][0], EPERM, {"target": server.target}, server.received,
                  to=[asked, server.port])


def test_no_address_means_the_one_that_the_socket_is_bound_to(box, bare):
    far_host()
    server = Server(NEAR, far=False)
    assert_denied(box, bare, TCP + "s.bind((near, 0)); s.connect(to)", EPERM,
                  {"target": server.target}, server.received, to=["0.0.0.0", server.port],
                  near=NEAR)


def test_sorting_addresses_is_no_violation(box):
    assert_works(box, UDP + "s.connect(to); s.getsockname()", to=[NO, 443])
    assert_works(box, UDP + "s.connect(to); s.getsockname()", to=[NO6, 0])


@pytest.mark.parametrize("program", [["dial32"], ["dial_ring"], ["dial_ring", "worker"]], ids=str)
def test_other_system_call_interfaces(box, bare, program):
    code = """
        status = subprocess.run([program, str(address), str(port), *rest]).returncode
        if status:
            raise OSError(status, "")
    """
    ok, no = Server(OK), Server(NO)
    common = {"program": PROGRAMS / program[0], "rest": program[1:]}
    assert_denied(box, bare, code, EPERM, {"action": "connect", "target": no.target}, no.received,
                  address=int(ipaddress.ip_address(NO)), port=no.port, **common)
    assert_works(box, code, address=int(ipaddress.ip_address(OK)), port=ok.port, **common)
    wait_for(lambda: ok.received()[0] == 1)


@pytest.mark.parametrize("ok, no, protocol, echo", [(OK, NO, 1, 8), (OK6, NO6, 58, 128)])
def test_icmp_needs_its_own_rule(box, bare, ok, no, protocol, echo):
    def echoes():
        with inside(far_host()):
            counters = Path("/proc/thread-self/net/snmp6").read_text()
            rows = Path("/proc/thread-self/net/snmp").read_text().splitlines()
        names, values = (row.split() for row in rows if row.startswith("Icmp:"))
        return values[names.index("InEchos")], counters.split("Icmp6InEchos")[1].split()[0]

    Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 65534")
    code = MAKE.format("socket.SOCK_DGRAM, protocol") + \
        "s.sendto(bytes([echo]) + bytes(7), to); s.settimeout(20); s.recv(64)"
    event = {"action": "send", "protocol": "icmp", "target": f"[{no}]" if ":" in no else no}
    assert_denied(box, bare, code, EPERM, event, echoes, to=[no, 0], protocol=protocol, echo=echo)
    assert_works(box, code, to=[ok, 0], protocol=protocol, echo=echo)


@pytest.mark.parametrize("kind, target", [
    ((2, 3, 1), "inet/raw/icmp"), ((10, 3, 17), "inet6/raw/udp"), ((17, 3, 0), "packet/raw/0"),
    ((2, 1, 132), "inet/stream/sctp"), ((40, 1, 0), "vsock/stream/0"),
    ((16, 3, 15), "netlink/raw/15"), ((38, 5, 0), "alg/seqpacket/0"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_cannot_be_filtered_cannot_be_made(workers, kind, target):
    box = workers({"process": {"capabilities": ["net_raw"]}})
    assert_denied(box, workers(None), "socket.socket(*kind)", EPERM,
                  {"action": "socket", "target": target, "rule": "protocol"}, list, kind=kind)


def test_multipath_is_refused_so_that_runtimes_fall_back(box, bare):
    assert_denied(box, bare, "socket.socket(2, 1, 262)", EPROTONOSUPPORT,
                  {"target": "inet/stream/mptcp", "quiet": True}, list)


def test_routing_netlink_works(box):
    assert_works(box, "socket.socket(16, 3, 0); assert socket.if_nameindex()")


def test_a_route_in_the_packet_is_refused(box, bare):
    ok = Server(OK)
    code = UDP + "s.setsockopt(0, socket.IP_OPTIONS, bytes([7, 7, 4]) + bytes(5))\n" \
        "s.sendto(b'x', to)"
    assert_denied(box, bare, code, EPERM, {"rule": "source-route"}, ok.received, to=ok.address)


def test_answers_come_in_and_nothing_else(box):
    ok = Server(OK)
    stranger = bound(NO, 0, socket.SOCK_DGRAM, far_host())
    ok.udp.settimeout(60)
    box.begin(UDP + "s.sendto(b'x', to); result = s.recv(9).decode()", to=ok.address)
    caller = ok.udp.recvfrom(9)[1]
    stranger.sendto(b"stranger", caller)
    ok.udp.sendto(b"answer", caller)
    outcome = box.end()
    assert outcome.result == "answer"
    assert [matches(record, {"action": "accept", "protocol": "udp"})
            for record in outcome.denials] == [True]


@pytest.mark.parametrize("way", ["connect", "sendto", "connected"])
def test_audit_mode_records_and_lets_through(workers, way):
    no = Server(NO)
    outcome = workers(POLICY, flags=["--audit"]).do(WAYS[way][0], to=no.address)
    assert outcome.errno == 0
    assert [(record["verdict"], record["target"]) for record in outcome.denials] == \
        [("would-deny", no.target)]
    arrives(no)
