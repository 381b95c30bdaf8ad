"""One sandbox floods. `make stress` does the same at length."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("floods")

from floods import (assert_history_goes_with_notice, assert_neighbours_are_spared,  # noqa: E402
                    by_operation, finish, own_agent, start, total)
from harness import bailiff, events, wait_for  # noqa: E402
from test_agent import agent_pid, worker_pid  # noqa: E402

pytestmark = pytest.mark.any_kernel
# epoll_wait, epoll_pwait and epoll_pwait2 on x86-64.
EPOLL_WAITS = ("232", "281", "441")


def stops_asleep(pid):
    """Then it has written all that it has taken, but for the repeats that it holds."""
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
    if Path(f"/proc/{pid}/syscall").read_text().split()[0] in EPOLL_WAITS:
        return True
    os.kill(pid, signal.SIGCONT)
    return False


def replace_sleeping_agent(ending):
    assert bailiff("ps").returncode == 0
    pid, reader = agent_pid(), worker_pid("log")
    wait_for(lambda: stops_asleep(reader))
    os.kill(pid, ending)
    if ending == signal.SIGKILL:
        os.kill(reader, ending)
    with contextlib.suppress(ProcessLookupError):
        os.kill(reader, signal.SIGCONT)
    wait_for(lambda: agent_pid() != pid)


def test_repeats_are_folded_and_a_neighbour_loses_nothing():
    found = assert_neighbours_are_spared({"deny": 3000, "refused-exec": 40, "lookup": 150}, 1, 15)
    assert found["lost"] == 0
    assert len(found["deny"]) < 300 and len(found["lookup"]) < 150
    assert found["deny"][0]["count"] == 1
    folded = [record for record in found["deny"] if record["count"] > 1]
    assert all(r["time"] < r["last_time"] and "mixed_pids" not in r for r in folded)
    assert len({record["pid"] for record in found["refused-exec"]}) == 40


def test_repeats_wait_for_no_later_event_and_outlast_their_agent():
    box = start("for turn in 1 2 3; do flood 100 deny; echo; read go; done")
    for turn, ending in enumerate([None, signal.SIGTERM, signal.SIGKILL], 1):
        assert box.stdout.readline() == "\n"
        if ending:
            replace_sleeping_agent(ending)
        wait_for(lambda: total(by_operation(events(box.name))["deny"]) == 100 * turn)
        print(file=box.stdin, flush=True)
    assert "(300 times)" in finish(box)
    assert not list(Path("/run/bailiff").glob("repeats-*"))


def test_retention_says_whose_records_went_and_who_filled_the_log():
    with own_agent("segment_size: 32K\nretain_size: 24K\n") as state:
        assert_history_goes_with_notice(state, 1000)
