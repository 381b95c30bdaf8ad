"""Enforcement while the agent is killed, restarted and replaced by another build."""

import contextlib
import json
import os
import re
import shutil
import signal
import struct
import subprocess
from errno import ECONNREFUSED, EPERM
from pathlib import Path

import pytest

import harness
from attached import Attachable, remove_cgroup, succeeds
from harness import (BINARY, SCRATCH, TREES, Worker, bailiff, events, serial, wait_for,
                     write_policy)
from network import FAR, Server, far_host
from resolvers import Dnsmasq, configured
from test_agent import assert_adds_up

PINS = Path("/sys/fs/bpf/bailiff")
# upgrade.mk makes these two.
RELEASED = Path(BINARY).parent / "released/bailiff"
RESHAPED = Path(BINARY).parent / "reshaped/bailiff"
needs_release = pytest.mark.skipif(
    not RELEASED.exists(), reason="expected: this copy has no git history to build 8e71e65 from")

API, LATER, FORBIDDEN = "203.0.113.20", "203.0.113.21", "203.0.113.200"
POLICY = {"files": {"read": [f"{TREES}/*/ro"], "write": [f"{TREES}/*/rw"]},
          "network": {"allow": ["api.test", "later.test"]}}
# Gathers what the kernel must remember, loops on a forbidden open, and then uses it all.
WORKLOAD = """
    def errno_of(function, *arguments):
        try:
            function(*arguments)
            return 0
        except OSError as error:
            return error.errno
    stream = socket.create_connection(("api.test", port))
    resolver, leak = socket.socket(2, 2), socket.socket(2, 2)
    resolver.connect((nameserver, 53))
    leak.connect(tuple(forbidden))
    memory = checked(libc.shmget(0, 4096, 0o1600))
    result = {"opened": 0, "denied": 0}
    while not os.path.exists(f"{tree}/stop"):
        open(f"{tree}/ro/file").close()
        result["denied" if errno_of(open, f"{tree}/no/file") else "opened"] += 1
        if result["opened"] + result["denied"] == 1:
            open(f"{tree}/rw/{name}", "w").close()
        time.sleep(pause)
    result["after"] = {
        "connection": errno_of(stream.send, b"x"),
        "earlier name": errno_of(socket.create_connection, (api, port)),
        "later name": errno_of(socket.create_connection, ("later.test", port)),
        "resolver": resolver.getpeername()[0],
        "leak": errno_of(leak.send, b"x"),
        "own memory": libc.shmctl(memory, 0, None),
    }
"""
CARRIED_OVER = {"connection": 0, "earlier name": 0, "later name": 0, "resolver": FAR,
                "leak": EPERM, "own memory": 0}
# Of the field that reshape.sed adds, and of `signal_files` in struct sandbox.
ADDED_OFFSET, SIGNAL_FILES_OFFSET = 0, 52
THEN_KILL = 3
agents = []


@pytest.fixture
def user():
    return "root"


@pytest.fixture(scope="module")
def names():
    server = Dnsmasq([FAR], f"--host-record=api.test,{API},3600", "--local=/test/",
                     f"--host-record=later.test,{LATER}", namespace=far_host())
    yield configured(f"nameserver {FAR}\n", "203.0.113.30 fixed.test\n")
    server.close()


@pytest.fixture(autouse=True)
def cold_host(monkeypatch):
    succeeds("unload", "--force")
    monkeypatch.setenv("BAILIFF_STATE_DIR", str(SCRATCH / f"state-{next(serial)}"))
    yield
    while agents:
        with agents.pop() as agent:
            agent.terminate()
            agent.send_signal(signal.SIGCONT)
    succeeds("unload", "--force")


@contextlib.contextmanager
def commands_of(program):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness, "BINARY", str(program))
        patch.setattr(harness, "UNPROBED", [])
        yield


def other_build(name="bailiff"):
    """The same program under another build id."""
    content = Path(BINARY).with_name(name).read_bytes()
    at = re.search(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0", content).end()
    path = SCRATCH / "other" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content[:at] + bytes(20) + content[at + 20:])
    shutil.copymode(BINARY, path)
    return path


def links():
    return {path.stat().st_ino for path in (PINS / "links").iterdir()}


def entries(pin):
    return json.loads(subprocess.check_output(["bpftool", "-j", "map", "dump", "pinned", pin]))


def set_byte(pin, offset, value):
    """Changes the map's first entry."""
    entry = entries(pin)[0]
    entry["value"][offset] = str(value)
    subprocess.run(["bpftool", "map", "update", "pinned", pin, "key", *entry["key"],
                    "value", *entry["value"]], check=True)


class PausedUpgrade:
    """An agent that stops twice: after its first copy of the maps, and with both builds in step."""

    def __init__(self, program):
        self.trace, self.stops = SCRATCH / f"trace-{next(serial)}", 1
        self.trace.touch()
        # strace picks a rename by its source.
        sources = [*PINS.glob("build-*"), PINS / "build-unfinished", PINS / "draft"]
        self.agent = subprocess.Popen(
            ["strace", "-D", "-qq", "-o", self.trace, *(f"-P{path}" for path in sources),
             "-e", "trace=rename", "-e", "inject=rename:signal=STOP:when=1..2", program, "agent"],
            stderr=subprocess.PIPE, text=True)
        agents.append(self.agent)
        self.await_stop()
        assert (PINS / "build-unfinished").exists() and not list(PINS.glob("spare-*"))

    def await_stop(self):
        wait_for(lambda: self.agent.poll() is not None or
                 self.trace.read_text().count("stopped by SIGSTOP") == self.stops, 240)
        assert self.agent.poll() is None, self.agent.stderr.read()

    def attach(self):
        self.stops += 1
        self.agent.send_signal(signal.SIGCONT)
        self.await_stop()

    def finish(self):
        """Gives the agent's first line."""
        self.agent.send_signal(signal.SIGCONT)
        return self.agent.stderr.readline()


class Host:
    """A `run` and an attached workload, which one build starts and which outlive its agent."""

    def __init__(self, program, names, tree, pause=0.02):
        self.tree, self.agent = tree, None
        self.api, self.forbidden = Server(API), Server(FORBIDDEN)
        self.later = Server(LATER, self.api.port)
        self.job = Attachable(prefix=names)
        with commands_of(program):
            self.box = Worker(POLICY, prefix=names)
            self.job.attach(POLICY)
        for worker in (self.box, self.job):
            worker.begin(WORKLOAD, tree=tree, name=worker.name, api=API, port=self.api.port,
                         nameserver=FAR, forbidden=self.forbidden.address, pause=pause,
                         seconds=1800)
            wait_for((tree / "rw" / worker.name).exists)

    def start_agent(self, *command):
        if self.agent:
            self.agent.terminate()
            self.agent.wait(120)
        self.agent = subprocess.Popen([*command, "agent"], stderr=subprocess.PIPE, text=True)
        agents.append(self.agent)

    def serve(self, program):
        """Gives the agent's first line."""
        self.start_agent(program)
        return self.agent.stderr.readline()

    def upgrade(self, program):
        before = links()
        assert "ready" in (said := self.serve(program)), said
        assert not links() & before and not list(PINS.glob("spare*"))

    def finish(self, program, keeps_events=True):
        (self.tree / "stop").touch()
        outcomes = [worker.end() for worker in (self.box, self.job)]
        for outcome in outcomes:
            assert (outcome.errno, outcome.result["opened"]) == (0, 0)
            assert outcome.result["after"] == CARRIED_OVER
        assert (self.api.received(), self.forbidden.received()) == ((4, b"xx"), (0, b""))
        with commands_of(program):
            self.assert_reload_keeps_hosts()
            assert (self.box.close(), self.job.close()) == (0, 0)
            succeeds("detach", self.job.name)
        for outcome in outcomes:
            self.assert_recorded(events(outcome.worker.name), outcome.result["denied"],
                                 keeps_events)
        self.agent.terminate()
        assert self.agent.wait(120) == 0
        succeeds("verify")
        assert not [*Path("/run/bailiff").glob("hosts-*"), *Path("/run/bailiff").glob("sandbox-*")]
        remove_cgroup(self.job.cgroup)

    def assert_reload_keeps_hosts(self):
        fixed = Server("203.0.113.30")
        assert self.job.do("socket.create_connection(tuple(to))", to=fixed.address).errno == EPERM
        self.job.reload({"network": {"allow": ["fixed.test"]}})
        assert self.job.do("socket.create_connection(tuple(to))", to=fixed.address).errno == 0
        fixed.close()

    def assert_recorded(self, records, denied, keeps_events):
        stored = [record for record in records if record.get("target") == f"{self.tree}/no/file"]
        losses = [record for record in records if record["type"] == "loss"]
        assert {(record["verdict"], record["rule"]) for record in stored} == {("denied", "default")}
        assert records[-1]["cause"] in ("exited", "detached")
        assert_adds_up(records)
        if keeps_events:
            assert (sum(record["count"] for record in stored), losses) == (denied, [])
        else:
            assert sum(record.get("count", 0) for record in stored + losses) == denied
            assert {record["action"] for record in losses} == {"unknown", "lost"}


def test_the_workload_is_stopped_only_by_its_policy(tree, workers, names):
    api, forbidden = Server(API), Server(FORBIDDEN)
    later, bare = Server(LATER, api.port), workers(None, prefix=names)
    bare.begin(WORKLOAD, tree=tree, name="bare", api=API, port=api.port, nameserver=FAR,
               forbidden=forbidden.address, pause=0)
    wait_for((tree / "rw/bare").exists)
    (tree / "stop").touch()
    result = bare.end().result
    assert result["opened"] and not result["denied"]
    assert result["after"] == {**CARRIED_OVER, "leak": 0}
    assert (later.received()[0], forbidden.received()) == (1, (0, b"x"))


@pytest.mark.slow
def test_a_restart_and_a_build_with_the_same_maps(tree, names):
    host, other = Host(BINARY, names, tree), other_build()
    first = links()
    os.kill([record for record in events() if record["type"] == "agent"][-1]["pid"], signal.SIGKILL)
    assert "ready" in host.serve(BINARY) and links() == first
    malformed = write_policy({"files": {"read": "/["}})
    assert bailiff("reload", host.job.name, "-p", malformed).returncode
    host.upgrade(other)
    host.finish(other)


@needs_release
def test_an_upgrade_from_the_first_release(tree, names):
    host = Host(RELEASED, names, tree)
    host.upgrade(BINARY)
    host.finish(BINARY)


@needs_release
@pytest.mark.slow
def test_the_first_release_goes_on_after_a_refused_upgrade(tree, names):
    host = Host(RELEASED, names, tree)
    first = links()
    said = host.serve(RESHAPED)
    assert "cannot take over" in said and "its rules were not saved" in said
    assert host.agent.wait(120) != 0 and links() == first and not list(PINS.glob("spare-*"))
    assert "ready" in host.serve(RELEASED) and links() == first
    host.upgrade(BINARY)
    host.finish(BINARY)


@pytest.mark.slow
def test_an_upgrade_to_other_maps_and_another_format_of_table(tree, names):
    host = Host(BINARY, names, tree)
    host.upgrade(RESHAPED)
    assert not (PINS / "tables").exists()
    # Going back would lose the value of a field that only the later build has.
    first = links()
    set_byte(PINS / "host", ADDED_OFFSET, 1)
    assert "no place for the value of host.added" in host.serve(BINARY)
    assert "ready" in host.serve(RESHAPED) and links() == first
    host.finish(RESHAPED, keeps_events=False)


@pytest.mark.slow
def test_a_refused_upgrade_gives_back_a_trip_that_only_the_new_programs_knew(tree, names):
    job = Attachable(prefix=names)
    with commands_of(RESHAPED):
        job.attach({**POLICY, "on_deny": "kill"})
    job.begin("""
        open(f"{tree}/rw/ready", "w").close()
        while not os.path.exists(f"{tree}/stop"):
            time.sleep(0.1)
        open(f"{tree}/rw/late", "w").close()""", tree=tree, seconds=1800)
    wait_for((tree / "rw/ready").exists)
    upgrade = PausedUpgrade(BINARY)
    # No call marks the moment when both builds are attached, so leave what a `kill` then would.
    size = json.loads(subprocess.check_output(
        ["bpftool", "-j", "map", "show", "pinned", PINS / "trips"]))["bytes_value"]
    key = struct.pack("QII", job.cgroup.stat().st_ino, THEN_KILL, 0)
    subprocess.run(["bpftool", "map", "update", "pinned", PINS / "trips", "key", *map(str, key),
                    "value", *["0"] * size], check=True)
    set_byte(PINS / "gates", ADDED_OFFSET, 1)
    upgrade.attach()
    assert "no place for the value of" in upgrade.finish()
    (tree / "stop").touch()
    assert job.process.wait(60) == -signal.SIGKILL and not (tree / "rw/late").exists()
    remove_cgroup(job.cgroup)


RECONNECTS = """
    def turn(step):
        open(f"{tree}/rw/{step}", "w").close()
        while not os.path.exists(f"{tree}/{step}"):
            time.sleep(0.1)
    def send(each):
        try:
            return each.send(b"x") - 1
        except OSError as error:
            return error.errno
    kept, dropped, late = (socket.socket(2, 2) for _ in range(3))
    for each in (kept, dropped):
        each.connect(("api.test", port))
    turn("copied")
    dropped.connect(tuple(other))
    turn("attached")
    result = [late.connect_ex((nameserver, 53)), send(dropped)]
    turn("reloaded")
    result += [send(dropped), send(kept)]
"""


@pytest.mark.slow
def test_a_socket_keeps_only_the_name_that_it_has_at_the_end_of_an_upgrade(tree, names):
    api, job = Server(API), Attachable(prefix=names)
    other = Server(FORBIDDEN, api.port)
    job.attach({**POLICY, "network": {"allow": ["udp://api.test", f"udp://{FORBIDDEN}"]}})
    job.begin(RECONNECTS, tree=tree, port=api.port, other=other.address, nameserver=FAR,
              seconds=1800)
    wait_for((tree / "rw/copied").exists)
    upgrade = PausedUpgrade(RESHAPED)
    (tree / "copied").touch()
    wait_for((tree / "rw/attached").exists)
    upgrade.attach()
    (tree / "attached").touch()
    wait_for((tree / "rw/reloaded").exists)
    assert "ready" in upgrade.finish()
    with commands_of(RESHAPED):
        job.reload({**POLICY, "network": {"allow": ["udp://api.test"]}})
    (tree / "reloaded").touch()
    # No lookup is steered while both builds are attached, so no tag can miss its resolver.
    assert job.end().result == [ECONNREFUSED, 0, EPERM, 0]
    assert (other.received(), api.received()) == ((0, b"x"), (0, b"x"))
    job.close()
    remove_cgroup(job.cgroup)


OWNS = """
    for _ in range(3):
        checked(libc.shmget(0, 4096, 0o1600))
    for end in os.pipe():
        fcntl.fcntl(end, fcntl.F_SETOWN, os.getpid())
    open(f"{tree}/rw/made", "w").close()
    while not os.path.exists(f"{tree}/stop"):
        time.sleep(0.1)
"""


@pytest.mark.slow
def test_objects_are_counted_once_after_an_upgrade_that_crashed(tree):
    def counts():
        [sandbox] = [entry["formatted"]["value"] for entry in entries(PINS / "sandboxes")]
        return sandbox["ipc_objects"], sandbox["signal_files"]

    job, other = Attachable(), other_build()
    job.attach(POLICY)
    upgrade = PausedUpgrade(other)
    upgrade.attach()
    upgrade.agent.kill()
    job.begin(OWNS, tree=tree, seconds=1800)
    wait_for((tree / "rw/made").exists)
    assert counts()[0] == 6
    # Two builds that share every map count signal files rightly, so put that count out too.
    set_byte(PINS / "sandboxes", SIGNAL_FILES_OFFSET, 9)
    assert counts() == (6, 9)
    with commands_of(other):
        succeeds("ps")
    assert counts() == (3, 2)
    (tree / "stop").touch()
    assert (job.end().errno, job.close()) == (0, 0)
    remove_cgroup(job.cgroup)


def killed_at(call, number, *options):
    return ["strace", "-qq", "-o", "/dev/null", *options, "-e", f"trace={call}",
            "-e", f"inject={call}:signal=KILL:when={number}"]


@needs_release
@pytest.mark.slow
def test_agents_that_crash_in_the_middle_of_an_upgrade(tree, names, capsys):
    def crashed(when):
        status = host.agent.wait(240)
        assert status == -signal.SIGKILL, host.agent.stderr.read()
        # Each start loads all the programs, and a guest that is silent for long counts as hung.
        with capsys.disabled():
            print(f"\nkilled {when}", flush=True)

    # No agent reads the ring buffer for minutes, and it must not fill.
    host = Host(RELEASED, names, tree, pause=0.2)
    first = links()
    host.start_agent(BINARY)
    wait_for(lambda: list(PINS.glob("spare-*/file_*")), seconds=240)
    host.agent.kill()
    crashed("while attaching")
    assert "cannot take over" in host.serve(RELEASED)
    host.start_agent(*killed_at("rename", 12), BINARY)
    crashed("with some of the new maps pinned")
    assert links() == first
    host.start_agent(*killed_at("rename", 2, "-P", PINS / "build-unfinished"), BINARY)
    crashed("with the old programs gone, and only the build's mark still to make")
    assert not links() & first
    host.upgrade(BINARY)
    host.finish(BINARY)
