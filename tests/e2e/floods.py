"""Floods, and what must hold in spite of them, at any size."""

import collections
import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from harness import BINARY, SCRATCH, UNPROBED, bailiff, events, serial, wait_for, write_policy
from test_agent import assert_adds_up, stop_agent

PROGRAM = SCRATCH / "flood"
POLICY = {"exec": {"allow": [PROGRAM], "deny": ["/usr/bin/false"]},
          "network": {"allow": ["127.0.0.1:9"]}, "audit": {"files": "none"}}
# What flood.c's operations look like in the log: the action, the verdict, how the target starts.
OPERATIONS = {"deny": ("create", "denied", "/sys/fs/flood-"),
              "exec": ("exec", "allowed", str(PROGRAM)),
              "refused-exec": ("exec", "denied", "/usr/bin/false"),
              "connect": ("connect", "allowed", "127.0.0.1:9"),
              "lookup": ("resolve", "denied", "n0")}


@functools.cache
def prepare():
    """Returns the server, which accepts nothing."""
    shutil.copy(Path(BINARY).parent / "e2e/flood", PROGRAM)
    return socket.create_server(("127.0.0.1", 9), backlog=1)


def start(script, *flags):
    """A `run` of a shell script, in which `flood` is flood.c. The result has the `name` too."""
    prepare()
    name = f"flood-{next(serial)}"
    process = subprocess.Popen(
        [BINARY, "run", *UNPROBED, "-p", write_policy(POLICY), "--name", name, *flags, "--",
         "sh", "-ec",
         f'flood() {{ {PROGRAM} "$@"; }}; {script}'], cwd=SCRATCH, text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.name = name
    return process


def finish(process, status=0):
    stderr = process.communicate(timeout=1200)[1]
    assert process.returncode == status, stderr
    return stderr


def by_operation(records):
    found = collections.defaultdict(list)
    for record in records:
        for operation, (action, verdict, target) in OPERATIONS.items():
            if ((record["action"], record.get("verdict")) == (action, verdict) and
                    record["target"].startswith(target) and len(record.get("args", "..")) == 2):
                found[operation].append(record)
    return found


def total(records):
    return sum(record["count"] for record in records)


@contextlib.contextmanager
def own_agent(settings):
    """The next command starts an agent with these settings and a new log."""
    path, before = Path("/etc/bailiff/agent.yaml"), os.environ["BAILIFF_STATE_DIR"]
    path.parent.mkdir(exist_ok=True)
    path.write_text(settings)
    os.environ["BAILIFF_STATE_DIR"] = state = str(SCRATCH / f"state-{next(serial)}")
    try:
        yield Path(state)
    finally:
        os.environ["BAILIFF_STATE_DIR"] = before
        path.unlink()


def assert_neighbours_are_spared(floods, neighbours, rounds):
    """`floods` gives how often one sandbox repeats each operation, all at the same time.

    Returns its records of each.
    """
    jobs = "".join(f"flood {count} {name} & jobs=\"$jobs $!\"; " for name, count in floods.items())
    boxes = [start("echo; read go; " + script) for script in [
        jobs + "for job in $jobs; do wait $job; done",
        *[f"flood {rounds} deny+ exec connect lookup+"] * neighbours]]
    for box in boxes:
        assert box.stdout.readline() == "\n"
    for box in boxes:
        print(file=box.stdin, flush=True)
    summaries = [finish(box) for box in boxes]

    for box in boxes[1:]:
        records = events(box.name)
        assert_adds_up(records)
        found = by_operation(records)
        assert records[-1]["totals"]["lost"] == 0
        counts = {name: [record["count"] for record in found[name]] for name in found}
        assert counts == dict.fromkeys(["deny", "exec", "connect", "lookup"], [1] * rounds), counts
        assert len({record["pid"] for record in found["exec"]}) == rounds

    records = events(boxes[0].name)
    assert_adds_up(records)
    found, lost = by_operation(records), records[-1]["totals"]["lost"]
    print({name: f"{total(each)} in {len(each)} records" for name, each in found.items()}, lost)
    assert all(total(found[name]) <= count for name, count in floods.items())
    assert sum(map(total, found.values())) + lost == sum(floods.values())
    assert f"({total(found['deny'])} times)" in summaries[0]
    assert bailiff("verify").returncode == 0
    found["lost"] = lost
    return found


def assert_history_goes_with_notice(state, denials):
    """A flood of new targets pushes out all of one sandbox's records, and the first of two more."""
    gone, result = start("flood 3 deny+"), SCRATCH / f"result-{next(serial)}.json"
    finish(gone)
    cut = start("flood 3 deny+; echo; read go", "--fail-on-deny", "--result", result)
    assert cut.stdout.readline() == "\n"
    last = max((state / "log").glob("*.log")).name
    flooder = start(f"flood {denials} deny+; read go")
    wait_for(lambda: min(path.name for path in (state / "log").glob("0*")) > last + ".zst", 600)
    for box in (cut, flooder):
        print(file=box.stdin, flush=True)
    summary = finish(cut, 123)
    finish(flooder)
    # Retention would go on for seconds, and overtake the readers.
    stop_agent()

    blame = f"; {flooder.name} ("
    assert "denied 3 operations" in summary and "retention has dropped" in summary
    outcome = json.loads(result.read_text())
    assert (outcome["denied"], outcome["complete"]) == (3, False)
    for box, status in ((gone, 1), (cut, 0)):
        for command in (["events"], ["evidence", "--out", SCRATCH / f"bundle-{box.name}"]):
            done = bailiff(*command, "--sandbox", box.name)
            assert done.returncode == status, done.stderr
            assert "retention has dropped" in done.stderr and blame in done.stderr
            assert f'"{box.name}"' in done.stderr
    assert "Retention had dropped" in (SCRATCH / f"bundle-{cut.name}/report.html").read_text()
    assert bailiff("verify").returncode == 0
