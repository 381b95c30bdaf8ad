"""Waves of sandboxes with the same names: nothing is inherited, and nothing is left behind."""

import collections
import json
import re
import subprocess
import time
from pathlib import Path

from floods import own_agent
from harness import BINARY, SCRATCH, bailiff, run, wait_for, write_policy
from network import Server
from test_agent import agent_pid, worker_pid

CHURN = Path(BINARY).parent / "stress/churn"
RETRIES = 12
LINE = re.compile(rb"\S+ (churn-\d+) +(\S+) +(\S+) +(\S*)")


def holdings(pid):
    """All that a sandbox could leave. Maps that evict, or go with their objects, cannot fill."""
    maps = [each for each in json.loads(subprocess.check_output(["bpftool", "-j", "map"]))
            if each["type"] in ("hash", "hash_of_maps")]
    assert {"sandboxes", "gates", "resolved_names", "tables"} <= {
        each["name"] for each in maps}
    found = {each["name"]: len(json.loads(subprocess.check_output(
        ["bpftool", "-j", "map", "dump", "id", str(each["id"])]))) for each in maps}
    # The first attach makes the one inotify descriptor, which stays.
    links = {path: str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir()}
    watches = sum(Path(f"/proc/{pid}/fdinfo", path.name).read_text().count("inotify wd")
                  for path, link in links.items() if "inotify" in link)
    return {**found, "descriptors": sum("inotify" not in link for link in links.values()),
            "watches": watches, "files": sorted(Path("/run/bailiff").iterdir()),
            "shared mappings": Path(f"/proc/{pid}/maps").read_text().count("s 0"),
            "cgroups": sorted(Path("/sys/fs/cgroup").glob("**/"))}


def settled(pid, expected=None):
    """The holdings, once the agent's sweeps have had time to make them as expected."""
    deadline = time.monotonic() + 120
    while True:
        time.sleep(2)
        try:
            found = holdings(pid)
        except FileNotFoundError:
            continue
        if (found == expected if expected else not found["tables"]) or time.monotonic() > deadline:
            return found


def family(agent):
    return [agent, worker_pid("log", agent), worker_pid("net", agent)]


def private_kib(agent):
    return sum(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
               for pid in family(agent))


def calls_while_idle(pid, seconds):
    tracing = Path("/sys/kernel/tracing")
    if not (tracing / "trace").exists():
        subprocess.check_call(["mount", "-t", "tracefs", "tracefs", tracing])
    event = tracing / "events/raw_syscalls/sys_enter"
    (tracing / "trace").write_text("")
    (event / "filter").write_text(" || ".join(f"common_pid == {each}" for each in family(pid)))
    (event / "enable").write_text("1")
    time.sleep(seconds)
    (event / "enable").write_text("0")
    return (tracing / "trace").read_text().count("sys_enter:")


def assert_each_has_its_own_record(live, waves):
    lines = subprocess.Popen([BINARY, "events"], stdout=subprocess.PIPE)
    records, ended = collections.defaultdict(collections.Counter), collections.Counter()
    for line in lines.stdout:
        if not (found := LINE.match(line)):
            continue
        name, verdict, action, target = (part.decode() for part in found.groups())
        if action == "end":
            own = (ended[name] + int(name.removeprefix("churn-"))) % 2
            assert records.pop(name) == {
                ("allowed", f"/scratch/side-{own}"): 1, ("allowed", f"203.0.113.1{own}:9"): 1,
                ("denied", f"/scratch/side-{1 - own}"): RETRIES,
                ("denied", f"203.0.113.1{1 - own}:9"): 1}, name
            assert line.endswith(b" allowed=2 denied=%d\n" % (RETRIES + 1))
            ended[name] += 1
        elif action != "start":
            count = re.search(rb" count=(\d+)", line)
            records[name][verdict, target] += int(count[1]) if count else 1
    assert lines.wait() == 0
    assert ended == {f"churn-{number}": waves for number in range(live)}


def test_waves_of_sandboxes_leave_nothing(size):
    policies = []
    servers = [Server(f"203.0.113.1{side}", 9) for side in range(2)]
    for side in (SCRATCH / "side-0", SCRATCH / "side-1"):
        side.touch()
        policies.append(write_policy({"files": {"read": [side]},
                                      "network": {"allow": ["peer.test:9"]}}))
    with own_agent("idle: 1d\n") as state:
        assert run({}, "true").returncode == 0
        pid = agent_pid()
        before, memory = settled(pid), [private_kib(pid)]
        calls = calls_while_idle(pid, 6)
        with subprocess.Popen([CHURN, state, str(size.live), *policies], cwd=SCRATCH, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as churn:
            def step():
                print(file=churn.stdin, flush=True)
                assert churn.stdout.readline() == "done\n"

            for wave in range(size.waves):
                began = time.monotonic()
                step()
                peak = private_kib(pid)
                if not wave:
                    assert len(bailiff("ps").stdout.splitlines()) == 1 + size.live
                    time.sleep(7)
                    crowded = calls_while_idle(pid, 6)
                    print(f"\nsystem calls in 6 idle seconds: {calls}, and {crowded} in the crowd")
                    assert 0 < crowded <= 2 * calls
                step()
                wait_for(lambda: "churn-" not in bailiff("ps").stdout, 600)
                assert settled(pid, before) == before
                memory.append(private_kib(pid))
                print(f"wave of {size.live}: {time.monotonic() - began:.0f} s; the agent had "
                      f"{memory[0]} KiB, then {peak}, then {memory[-1]}", flush=True)
        assert churn.returncode == 0 and agent_pid() == pid
        # The first crowd leaves memory with the allocator, which later crowds use again.
        assert max(memory) - memory[1] < 2048
        assert_each_has_its_own_record(size.live, size.waves)
        assert bailiff("verify").returncode == 0
    for server in servers:
        server.close()
