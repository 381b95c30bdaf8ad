"""python3 -m tests.bench.native: times the compiler and the log's readers here, without root."""

import argparse
import ctypes
import json
import os
import pty
import subprocess
import sys
import tempfile
from pathlib import Path

from . import console, rules
from .meter import BenchError, call, require
from .report import MIB, size, table, verdict

# Ten times the records may take this much more than ten times as long.
LINEAR_SLACK = 1.25
# Readers keep something for each sandbox, though nothing for each record.
FLAT_SLACK = 8 * MIB
PROGRESS_SECONDS = 3
PR_SET_CHILD_SUBREAPER = 36
# Names a child, and leaves it to run the command once standard input has closed.
LEAVE_CHILD = 'exec 3<&0; { read -r _ <&3; exec "$@" 3<&-; } >/dev/null & echo $!'


def drain(terminal):
    seen = bytearray()
    try:
        while data := os.read(terminal, 4096):
            seen += data
    except OSError:
        pass  # the other end has closed
    os.close(terminal)
    return seen


def adopt_orphans(adopt):
    require(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt), 0, 0, 0) == 0,
            "cannot adopt orphans")


def start_small(command, stderr):
    """The pid of a new child. A shell forks it, since it inherits its parent's peak memory."""
    adopt_orphans(True)
    try:
        with subprocess.Popen(["sh", "-c", LEAVE_CHILD, "sh", *map(str, command)], stderr=stderr,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            pid = int(shell.stdout.readline())
            shell.wait()
    finally:
        adopt_orphans(False)
    return pid


def spend(*command):
    """Runs a command with a terminal for stderr, and gives what it used."""
    ours, theirs = pty.openpty()
    pid = start_small(command, theirs)
    os.close(theirs)
    seen = drain(ours)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    read = int(Path(f"/proc/{pid}/io").read_text().split()[1])
    _, status, used = os.wait4(pid, 0)
    status = os.waitstatus_to_exitcode(status)
    require(status == 0, f"{command[1]} exited with {status}: {seen[-500:].decode()}")
    return {"seconds": used.ru_utime + used.ru_stime, "peak": used.ru_maxrss * 1024, "read": read,
            "progress": b" records\r" in seen}


def compile_time(bailiff, work):
    policy = work / "rules.yaml"
    policy.write_text(rules.sized("/srv/job", 10000, "/srv/worker"))
    return min(spend(bailiff, "why", "-p", policy, "read", "/etc/ld.so.cache")["seconds"]
               for _ in range(3))


def read_log(build, parent, records, only=None):
    with tempfile.TemporaryDirectory(prefix="bench", dir=parent) as work:
        state, bailiff = Path(work, "state"), [build / "bailiff"]
        call(build / "bench/biglog", state, records)
        middle = f"run-{records // 2000}"
        commands = {
            "verify": ["verify"],
            "events": ["events"],
            "replay": ["replay", "-p", "eval", "--label", "suite=bench"],
            "evidence": ["evidence", "--out", Path(work, "bundle")],
            "json": ["events", "--json"],
            "one": ["events", "--sandbox", middle],
            "one_bundle": ["evidence", "--sandbox", middle, "--out", Path(work, "one")],
        }
        figures = {"bytes": sum(path.stat().st_size for path in (state / "log").iterdir())}
        for name in only or commands:
            figures[name] = spend(*bailiff, *commands[name], "--state-dir", state)
            print(f"bench: {records:,} records, {name}: {figures[name]['seconds']:.1f} s",
                  file=sys.stderr, flush=True)
        return figures


def text(results, targets):
    (few, small), (many, large) = ((int(key), value) for key, value in results["logs"].items())
    rows = []
    for name in ("verify", "events", "replay", "evidence"):
        first, last = small[name], large[name]
        linear = last["seconds"] <= LINEAR_SLACK * first["seconds"] * many / few
        flat = last["peak"] <= first["peak"] + FLAT_SLACK
        shown = last["progress"] or last["seconds"] < PROGRESS_SECONDS
        rows.append([f"`{name}`, of every sandbox",
                     *(f"{run['seconds']:.1f} s, {size(run['peak'])}" for run in (first, last)),
                     "linear, flat, with progress", verdict(not (linear and flat and shown), 0)])
    rows.append(["`events --sandbox`, of one in the middle",
                 *(f"{log['one']['seconds']:.2f} s, reads {size(log['one']['read'])} of "
                   f"{size(log['bytes'])}" for log in (small, large)),
                 "not the whole log", verdict(large["one"]["read"], large["bytes"] / 2)])
    before = results["baseline"]
    rows.append(["`events --json`" + (f" (the baseline: {before:.1f} s)" if before else ""),
                 *(f"{log['json']['seconds']:.1f} s" for log in (small, large)),
                 "a fifth of BASELINE's", verdict(small["json"]["seconds"], before and before / 5)])
    rows.append(["`evidence --sandbox`, of one in the middle",
                 *(f"{log['one_bundle']['seconds']:.2f} s" for log in (small, large)),
                 "1 s", verdict(large["one_bundle"]["seconds"], 1)])
    head = ["CPU time and peak memory", f"{few:,} records", f"{many:,} records", "Target", ""]
    seconds = results["compile"]
    judged = f", against a target of 1 s: {verdict(seconds, 1)}" if targets else ""
    served = f"{console.text(results['console'], targets)}\n" if "console" in results else ""
    return (f"{table(head, rows, [1, 2], targets)}\n{served}10,000 rules load and compile in "
            f"{seconds:.2f} s{judged}.\n\nOne core of: {results['cpu']}.\n")


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    sha = {"sha_ni", "sha2"} & set(fields.get("flags", fields.get("Features", "")).split())
    name = fields.get("model name", os.uname().machine)
    return f"{name}, {'with' if sha else 'without'} SHA instructions"


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench.native", description=__doc__)
    parser.add_argument("--build", type=lambda name: Path(name).resolve(), default="build")
    parser.add_argument("--records", type=int, default=10_000_000,
                        help="of the larger log; the smaller has a tenth. Each takes 500 bytes")
    parser.add_argument("--baseline", type=lambda name: Path(name).resolve(),
                        help="the build folder of version 0.1.0, with its bench/biglog, against "
                             "which `events --json` is judged on the smaller log")
    options = parser.parse_args()
    work = options.build / "bench"
    baseline = options.baseline and read_log(options.baseline, work, options.records // 10,
                                             ["json"])["json"]["seconds"]
    results = {"version": 1, "cpu": processor(), "baseline": baseline,
               "compile": compile_time(options.build / "bailiff", work),
               "console": console.measure(options.build, work, options.records),
               "logs": {count: read_log(options.build, work, count)
                        for count in (options.records // 10, options.records)}}
    (work / "native.json").write_text(json.dumps(results, indent=1) + "\n")
    print(text(results, targets=True))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
