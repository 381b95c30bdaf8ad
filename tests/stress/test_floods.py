"""Sandboxes flood, for long enough to fill the kernel's buffer many times over."""

import contextlib
import os
import signal
from datetime import datetime

from floods import (assert_history_goes_with_notice, assert_neighbours_are_spared, by_operation,
                    finish, own_agent, start, total)
from harness import events
from test_agent import assert_adds_up, worker_pid

BURST, PACE = 1000, 100
FLOODERS = 20


@contextlib.contextmanager
def reader_stopped():
    os.kill(pid := worker_pid("log"), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def waiting(*floods):
    """A sandbox for each. It floods at go(), then prints a line, and ends at finish()."""
    boxes = [start(f"echo; read go; flood {words}; echo; read go") for words in floods]
    assert [box.stdout.readline() for box in boxes] == ["\n"] * len(boxes)
    return boxes


def go(*boxes):
    for box in boxes:
        print("\n", file=box.stdin, flush=True)
    assert [box.stdout.readline() for box in boxes] == ["\n"] * len(boxes)


def outcome(box):
    """How many operations of each kind the log has, and how many it lost."""
    finish(box)
    records = events(box.name)
    assert_adds_up(records)
    return ({name: total(each) for name, each in by_operation(records).items()},
            records[-1]["totals"]["lost"])


def test_neighbours_lose_nothing_and_repeats_are_folded(size):
    floods = {"deny": size.flood, "connect": size.flood // 5, "lookup": size.flood // 25,
              "refused-exec": size.flood // 50, "exec": size.flood // 400}
    found = assert_neighbours_are_spared(floods, 3, 40)
    # Each exec that an emulated guest can manage is at an honest pace, and releases what is held.
    assert len(found["deny"]) < total(found["deny"]) / 4
    # Connections have records of their own up to a pace, which a slow guest barely passes.
    first, *_, last = (datetime.fromisoformat(record["time"]) for record in found["connect"])
    seconds = (last - first).total_seconds() + 1
    print(f"{len(found['connect'])} records of connections in {seconds:.0f} s")
    assert len(found["connect"]) < total(found["connect"])
    assert sum(record["count"] == 1 for record in found["connect"]) <= \
        BURST + (PACE + 2) * seconds + floods["exec"]


def test_a_flood_alone_takes_few_records(size):
    count = size.flood // 25
    box = start(f"flood {count} lookup; flood {count} refused-exec")
    finish(box)
    found = by_operation(events(box.name))
    print({name: len(records) for name, records in found.items()})
    assert total(found["lookup"]) == total(found["refused-exec"]) == count
    assert len(found["lookup"]) < count / 10
    assert all(record.get("mixed_pids", False) == (record["count"] > 1)
               for record in found["refused-exec"])


def test_a_flood_leaves_room_while_the_reader_is_stopped(size):
    count = max(size.flood // 2, 30000)
    flooder, neighbour = waiting(f"{count} deny", "200 deny+ connect")
    with reader_stopped():
        go(flooder)
        go(neighbour)
    finish(flooder)
    finish(neighbour)
    records = events(neighbour.name)
    assert records[-1]["totals"]["lost"] == 0
    assert [len(each) for each in by_operation(records).values()] == [200, 200]
    records = events(flooder.name)
    assert 0 < records[-1]["totals"]["lost"] == count - total(by_operation(records)["deny"])


def test_twenty_floods_at_once_cost_a_neighbour_no_event(size):
    count = size.flood // FLOODERS
    *flooders, neighbour = waiting(*[f"{count} deny+"] * FLOODERS, "50 deny+ exec connect")
    go(*flooders, neighbour)
    assert outcome(neighbour) == ({"deny": 50, "exec": 50, "connect": 50}, 0)
    for stored, lost in map(outcome, flooders):
        assert stored["deny"] + lost == count


def test_nor_do_twenty_in_turn_while_the_reader_is_stopped():
    """Each takes all that it may, and nothing leaves the buffer."""
    counts = [20000, 10000, *[4000] * (FLOODERS - 2)]
    *flooders, neighbour = waiting(*(f"{count} deny" for count in counts), "40 deny+ connect")
    with reader_stopped():
        for box in (*flooders, neighbour):
            go(box)
    assert outcome(neighbour) == ({"deny": 40, "connect": 40}, 0)
    for count, (stored, lost) in zip(counts, map(outcome, flooders)):
        assert 0 < lost == count - stored["deny"]


def test_history_is_not_pushed_out_unnoticed(size):
    with own_agent("segment_size: 256K\nretain_size: 100K\n") as state:
        assert_history_goes_with_notice(state, 10000)
