"""Cases that a real guest cannot be made to produce on demand."""

import pytest

from tests.guest.streams import Console, Port


def test_a_port_ends_wherever_the_marker_is_split() -> None:
    output = b"one\0mar\0two\0"
    sent = output + b"\0marker042late"
    for cut in range(len(sent)):
        received = bytearray()
        port = Port(received.extend, "marker")
        port.feed(sent[:cut])
        port.feed(sent[cut:])
        assert (bytes(received), port.status) == (output, 42)


@pytest.mark.parametrize(
    "message, verb",
    [
        ("BUG: kernel NULL pointer dereference, address: 0000000000000008", "hit a BUG"),
        ("kernel BUG at mm/slub.c:419!", "hit a BUG"),
        ("int3: 0000 [#1] PREEMPT SMP NOPTI", "oopsed"),
        ("Oops: int3: 0000 [#1] SMP NOPTI", "oopsed"),
        ("watchdog: BUG: soft lockup - CPU#1 stuck for 26s! [sh:90]", "locked up"),
        ("rcu: INFO: rcu_preempt self-detected stall on CPU", "locked up"),
        ("INFO: task sh:90 blocked for more than 120 seconds.", "locked up"),
        ("Out of memory: Killed process 90 (BUG: x)", None),
    ],
)
def test_the_console_names_faults(message: str, verb: str | None) -> None:
    console = Console(len)
    console.feed(b"[   12.3")
    console.feed(f"45678] {message}\r\n".encode())
    assert console.fault == (verb and f"the kernel {verb}: {message}")
