"""Each enforcer, set up for the length of a block, and the workers that it confines."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

from . import rules
from .jobs import JOBS
from .meter import (PATIENCE_SECONDS, TRUE, BenchError, Worker, call, daemon, host_maps, require,
                    wait_for)
from .supplies import GIT_PORT, WEB_PORT

OPENS = {"open", "outsider"}
PLAIN = OPENS | set(JOBS)
LOGGED = {"deny", "exec", "connect"}
LOG_COMPRESSION = 3  # the LEVEL of agent/log/store/compress.c
AUDIT_RULES = {"deny": ["-S", "openat", "-F", "exit=-EACCES"], "exec": ["-S", "execve"],
               "connect": ["-S", "connect"]}


def has_module(name):
    modules = Path("/sys/kernel/security/lsm")
    return modules.exists() and name in modules.read_text().split(",")


class Bare(contextlib.ExitStack):
    name = "bare"
    # The rows of rows.py that it has a part in.
    rows = PLAIN | LOGGED | {"start", "stream", "site"}
    denies = []
    pids = ()  # of its daemon's processes

    def __init__(self, ground):
        super().__init__()
        self.ground = ground

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.set_up()
            undo.pop_all()
        return self

    def lack(self):
        """Why it cannot be measured here, or None."""

    def set_up(self):
        pass

    def start_agent(self):
        pass

    def prefix(self):
        return []

    def confine(self, worker):
        worker.ask("ready")

    def starter(self):
        return []

    def launcher(self, folder, command):
        """The words that run a job's command, confined to its folder."""
        return command

    def auditing(self):
        """Holds whatever else must run beside a job."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def worker(self, prefix=None):
        with Worker(*(self.prefix() if prefix is None else prefix), self.ground.worker,
                    cwd=self.ground.work) as worker:
            self.confine(worker)
            yield worker

    def prove(self, worker):
        for kind in ("short", "secret", "env"):
            worker.ask("open", 1, self.ground.paths(kind), failures=kind in self.denies)

    @contextlib.contextmanager
    def logging(self, kind, count):
        """Fails unless the block leaves `count` records of a kind: deny, exec or connect."""
        yield


class Landlock(Bare):
    name, rows, denies = "Landlock", PLAIN, ["secret"]

    def lack(self):
        return None if has_module("landlock") else "the kernel runs without it"

    def confine(self, worker):
        worker.ask("landlock", *rules.landlock(self.ground.work))

    def launcher(self, folder, command):
        return [self.ground.worker, "landlock", *rules.landlock(folder), "--", *command]


class Bubblewrap(Bare):
    name, rows, denies = "bubblewrap", PLAIN | {"start"}, ["secret"]

    def lack(self):
        return None if shutil.which("bwrap") else "bwrap is not installed"

    def starter(self):
        return [shutil.which("bwrap"), "--ro-bind", "/", "/", "--unshare-all"]

    def prefix(self):
        work = self.ground.work
        return [*self.starter(), "--dev", "/dev", "--bind", work, work, "--tmpfs",
                self.ground.secret]

    def launcher(self, folder, command):
        return [*self.starter(), "--share-net", "--dev", "/dev", "--proc", "/proc", "--tmpfs",
                "/run", "--bind", folder, folder, *command]


@contextlib.contextmanager
def audit_daemon(ground):
    """Debian's settings, but for the places. Gives the process and its log."""
    folder = ground.folder(ground.disk)
    (folder / "plugins").mkdir()
    (folder / "auditd.conf").write_text(
        f"log_file = {folder}/audit.log\nplugin_dir = {folder}/plugins\nlog_format = ENRICHED\n"
        "flush = INCREMENTAL_ASYNC\nfreq = 50\nmax_log_file_action = IGNORE\n"
        "space_left = 2\nadmin_space_left = 1\n")
    with daemon("auditd", "-n", "-c", folder) as process:
        wait_for(lambda: process.poll() is not None
                 or f"pid {process.pid}\n".encode() in call("auditctl", "-s"), "auditd")
        require(process.poll() is None, "auditd did not start")
        call("auditctl", "-b", 8192, "--backlog_wait_time", 60000)
        try:
            yield process, folder / "audit.log"
        finally:
            call("auditctl", "-D")
            call("auditctl", "-e", 0)


def add_audit_rules():
    for kind, rule in AUDIT_RULES.items():
        call("auditctl", "-a", "always,exit", "-F", "arch=b64", *rule, "-k", kind)


@contextlib.contextmanager
def counting_lines(log, mark, count):
    start = log.stat().st_size
    yield
    found = log.read_bytes()[start:].count(mark)
    require(found >= count, f"auditd logged {found} of {count} operations")


class AppArmor(Bare):
    name, rows = "AppArmor", PLAIN | {"deny"}

    def __init__(self, ground):
        super().__init__(ground)
        self.profile = f"bailiff-bench-{os.getpid()}"
        # Its denials are logged by auditd, and a host's own log is not ours to fill.
        self.rows = self.rows if ground.in_guest else OPENS
        self.denies = ["secret", "env"] if ground.in_guest else ["env"]

    def lack(self):
        if not has_module("apparmor"):
            return "the kernel runs without it"
        return None if shutil.which("apparmor_parser") else "apparmor_parser is not installed"

    def set_up(self):
        text = rules.apparmor(self.profile, self.ground.work, self.ground.jobs).encode()
        parser = ["apparmor_parser", "--config-file", os.devnull, "--skip-cache", "--quiet"]
        call(*parser, "--add", input=text)
        self.callback(call, *parser, "--remove", input=text)

    def confine(self, worker):
        worker.ask("apparmor", self.profile)

    def launcher(self, folder, command):
        return [self.ground.worker, "apparmor", self.profile, "--", *command]

    @contextlib.contextmanager
    def auditing(self):
        with audit_daemon(self.ground) as (_, log), counting_lines(log, b'key="exec"', 1):
            add_audit_rules()
            yield

    def prove(self, worker):
        for kind in ("short", *self.denies):
            worker.ask("open", 1, self.ground.paths(kind), failures=kind != "short")

    @contextlib.contextmanager
    def logging(self, kind, count):
        with audit_daemon(self.ground) as (_, log):
            with counting_lines(log, b'apparmor="DENIED"', count):
                yield


class Auditd(Bare):
    """It enforces nothing: the denials that it logs are those of file modes."""

    name, rows, denies = "auditd", OPENS | LOGGED, ["secret"]

    def lack(self):
        if not self.ground.in_guest:
            return "a host has one audit daemon and one set of rules, which are its own"
        return None if shutil.which("auditd") else "it is not installed"

    def set_up(self):
        for kind in ("secret", "denied"):
            for name in self.ground.paths(kind).read_text().split():
                os.chmod(name, 0)
        process, self.log = self.enter_context(audit_daemon(self.ground))
        self.pids = [process.pid]
        add_audit_rules()

    def prefix(self):
        return ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]

    def logging(self, kind, count):
        return counting_lines(self.log, f'key="{kind}"'.encode(), count)


class Bailiff(Bare):
    name, denies = "bailiff", ["secret", "env"]
    rows = PLAIN | LOGGED | {"start", "command", "layer", "cold", "memory", "rules", "sandboxes",
                             "stream", "site", "tool"}
    MARKS = {"deny": b" denied ", "exec": b" exec ", "connect": b" connect "}

    def __init__(self, ground):
        super().__init__(ground)
        self.state = ground.disk / "state"
        self.policy = ground.disk / "policy.yaml"
        self.settings = ground.disk / "agent.yaml"

    def command(self, name, *arguments):
        return [self.ground.bailiff, name, "--state-dir", self.state, *arguments]

    @staticmethod
    def check_unused():
        if Path("/sys/fs/bpf/bailiff").exists():
            raise BenchError("bailiff is loaded on this host. The benchmark needs its own agent "
                             "and bare figures: run `bailiff unload`, or use another host")

    def set_up(self):
        self.policy.write_text(rules.bailiff(self.ground.work, self.ground.port,
                                             self.ground.worker))
        self.settings.write_text("version: 1\n")
        self.other_maps = host_maps()
        for folder in ("/run/bailiff", "/run/bailiff-home", "/run/bailiff-net"):
            if not os.path.exists(folder):
                self.callback(shutil.rmtree, folder, ignore_errors=True)
        self.callback(call, *self.command("unload"))

    def start_agent(self):
        agent = self.enter_context(
            daemon(*self.command("agent", "--config", self.settings), stderr=subprocess.PIPE))
        said = agent.stderr.readline().decode(errors="replace")
        require("ready" in said, said)
        self.pids = [agent.pid, *map(int, call("pgrep", "-P", agent.pid).split())]

    def exporter(self):
        """The export worker's program, kept out of the agent so that no other row pays for it."""
        folder = self.ground.folder(self.ground.disk)
        (folder / "export.yaml").write_text(json.dumps({"exporters": {
            "out": {"type": "otlp", "url": f"http://127.0.0.1:{self.ground.port}"}}}))
        return daemon(*self.command("export", "--config", folder / "export.yaml", "--cursors",
                                    folder), stderr=subprocess.DEVNULL)

    def stop_own_agent(self):
        """Ends the one that a `run` started, as it would after its idle time."""
        records = call(*self.command("events", "--type", "agent", "--json")).splitlines()
        pid = next(record["pid"] for record in map(json.loads, records) if "pid" in record)
        with open(os.pidfd_open(pid)) as process:
            signal.pidfd_send_signal(process.fileno(), signal.SIGTERM)
            require(select.select([process], [], [], PATIENCE_SECONDS)[0], "the agent stays")

    def maps(self):
        return sum(item["bytes_memlock"] for key, item in host_maps().items()
                   if key not in self.other_maps)

    @staticmethod
    def wait_until_idle():
        """The agent frees the tables of ended sandboxes a few seconds later."""
        wait_for(lambda: all(item.get("name") != "bailiff_table" for item in host_maps().values()),
                 "the agent to free its tables", pause=2)

    def prefix(self, policy=None):
        # The workers' denials would be listed as each sandbox ends.
        return ["sh", "-c", 'exec "$@" 2>>"$0"', self.ground.disk / "stderr",
                *self.command("run", "-p", policy or self.policy, "--name", self.new_name(), "--")]

    def tool_prefix(self, inside):
        """A shell starts the worker as its child, which a tool binds, or else becomes it."""
        policy = self.ground.disk / "tool.yaml"
        policy.write_text(rules.with_tool(self.policy.read_text()))
        return [*self.prefix(policy), "/usr/bin/sh", "-c", '"$0"; :' if inside else 'exec "$0"']

    def new_name(self):
        self.sandbox = f"bench-{os.urandom(4).hex()}"
        return self.sandbox

    def starter(self):
        return self.command("run", "--")

    def launcher(self, folder, command):
        policy = self.ground.disk / "jobs.yaml"
        policy.write_text(rules.for_jobs([WEB_PORT, GIT_PORT]))
        return self.command("run", "-p", policy, "--name", self.new_name(), "--", *command)

    def allowed_uses(self):
        """How many the last sandbox's log has. It must have lost none."""
        events = self.command("events", "--sandbox", self.sandbox)
        require(not call(*events, "--type", "loss"), "bailiff lost events")
        return call(*events, "--type", "file").count(b" allowed ")

    def closed_size_from_here(self):
        """Gives a function for the size of what the log has gained, compressed as at a close."""
        def newest():
            return max((self.state / "log").glob("*.log"))

        segment = newest()
        start = segment.stat().st_size

        def size():
            require(newest() == segment, "the log's segment closed meanwhile")
            return len(call("zstd", f"-{LOG_COMPRESSION}", input=segment.read_bytes()[start:]))

        return size

    def begin(self):
        """Starts a sandbox. Returns the words that run a command in it, and those that end it."""
        name = self.new_name()
        call(*self.command("start", "--name", name), cwd=self.ground.project)
        return self.command("exec", name, "--"), self.command("kill", name)

    def disposable(self):
        """The commands that run `true` once over a layer, and leave nothing."""
        name, policy = self.new_name(), self.ground.disk / "layer.yaml"
        # The most that a layer has by default, which it would not get on the guest's small disk.
        policy.write_text("version: 1\nextends: eval\nworkspace: discard\nlimits: {disk: 32G}\n")
        return [self.command("start", "-p", policy, "--name", name),
                self.command("exec", name, "--", TRUE), self.command("kill", name)]

    @contextlib.contextmanager
    def logging(self, kind, count):
        yield
        text = call(*self.command("events", "--sandbox", self.sandbox,
                                  "--verdict", "allowed,denied,would-deny"))
        found = sum(self.MARKS[kind] in line and b" probe " not in line
                    for line in text.splitlines())
        require(found >= count, f"bailiff logged {found} of {count} operations")
