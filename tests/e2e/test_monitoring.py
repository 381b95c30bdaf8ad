"""Monitoring with a real agent: its kill, journald, Prometheus, and `top` on live sandboxes."""

import contextlib
import errno
import json
import os
import queue
import signal
import statistics
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import BINARY, SCRATCH, Worker, bailiff, events, serial, wait_for
from monitoring import Collector, Receiver, Terminal, free_port, get, scrape, tool
from test_agent import worker_pid

pytestmark = pytest.mark.any_kernel

ON_DEMAND = Path("/sys/fs/cgroup/bailiff/agent/cgroup.procs")
FORBIDDEN = "open('/etc/fstab')"
FLOOD = """
    result = 0
    for number in range(count):
        result += libc.open(b'/etc/flood-%d' % number, os.O_CREAT, 0) < 0
    """


@contextlib.contextmanager
def running(*command, **options):
    process = subprocess.Popen([*map(str, command)], **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextlib.contextmanager
def agent_with(**settings):
    path = SCRATCH / f"agent-{next(serial)}.yaml"
    path.write_text(json.dumps(settings, default=str))
    with running(BINARY, "agent", "--config", path.name, cwd=SCRATCH, stderr=subprocess.PIPE,
                 text=True) as agent:
        assert any("is ready" in line for line in agent.stderr)
        yield agent


def export_pid(agent):
    return worker_pid("export", agent.pid)


def memory_kib(agent):
    """Of the agent with its log worker, and of its export worker."""
    return (private_kib(agent.pid) + private_kib(worker_pid("log", agent.pid)),
            private_kib(export_pid(agent)))


def private_kib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0])


def notices():
    return [record for record in events(None, "--type", "agent")
            if record["action"].startswith("export-")]


def test_a_trip_reaches_slack_by_files_that_only_root_can_read():
    url, secret = SCRATCH / "slack-url", SCRATCH / "webhook-secret"
    chat = {"type": "webhook", "format": "slack", "url_file": url, "secret_file": secret,
            "console_url": "https://console.example.com", "filter": {"sandbox": "tripper"}}
    with Receiver((500, {}, b"no /SeCrEt here")) as receiver:
        for path, text in (url, f"{receiver.url}/SeCrEt"), (secret, "whsec_" + "A" * 32):
            path.write_text(text)
            path.chmod(0o600)
        with agent_with(exporters={"chat": chat}) as agent:
            assert bailiff("run", "--name", "tripper", "--on-deny", "kill", "-p", "base", "--",
                           "cat", "/etc/fstab").returncode == 123
            wait_for(lambda: "TRIPPED, then kill: read /etc/fstab" in str(receiver.bodies))
    [start, *_] = events("tripper")
    assert f"/run/{start['sandbox_id']}|" in str(receiver.bodies)
    assert receiver.requests[-1].headers["webhook-signature"].startswith("v1,")
    said = agent.stderr.read()
    assert "chat: HTTP 500" in said and "SeCrEt" not in said + str(events(None, "--type", "agent"))


@pytest.mark.slow
def test_two_logs_arrive_exactly_through_a_hang_an_outage_and_a_kill(state_dir):
    """The other host is a second state directory, with an agent and a log of its own."""
    with Collector() as collector:
        settings = {"exporters": {"out": {"type": "otlp", "url": collector.url}}}
        os.environ["BAILIFF_STATE_DIR"] = f"{state_dir}-other"
        try:
            with agent_with(**settings):
                assert bailiff("run", "-p", "base", "--", "cat", "/etc/fstab").returncode == 1
                wait_for(lambda: any(body["action"] == "end" for body in collector.events()))
            other = events()
        finally:
            os.environ["BAILIFF_STATE_DIR"] = state_dir

        with agent_with(**settings) as agent:
            box = Worker({})
            assert box.do(FLOOD, count=100).result == 100
            wait_for(lambda: any(body.get("target") == "/etc/flood-99"
                                 for body in collector.bodies))
            collector.usual, sent = "hang", len(collector.requests)
            assert box.do(FORBIDDEN).errno == errno.EACCES
            wait_for(lambda: len(collector.requests) > sent)
            before = memory_kib(agent)
            flood = box.do(FLOOD, count=1100, seconds=120)
            assert flood.result == sum(record["count"] for record in flood.denials) == 1100
            assert box.do("open('/etc/passwd')").errno == 0
            after = memory_kib(agent)
            print(f"KiB of the agent and its export worker: {before}, then {after}")
            assert after[0] - before[0] < 512 and after[1] - before[1] < 64
            collector.stop()
            agent.kill()
            assert box.do(FORBIDDEN).errno == errno.EACCES
        collector.usual, collector.script = collector.OK, ["drop"]
        collector.start()
        with agent_with(**settings):
            assert box.close() == 0
            wait_for(lambda: any(body.get("cause") and body["sandbox"] == box.name
                                 for body in collector.bodies[-20:]))
    own = events()
    assert collector.events(other[0]["log_id"]) == other
    assert collector.events(own[0]["log_id"]) == own
    assert len(own) > 1200 and events(box.name)[-1]["totals"]["lost"] == 0
    assert sum("seq" in body for body in collector.bodies) > len(own) + len(other)
    # The copy that is off the host vouches for the whole log.
    last = collector.bodies[-1]
    assert last["size"] == len(own)
    assert last["note"] == Path(state_dir, "checkpoint").read_text()


def test_the_agent_records_what_export_drops_and_restarts_its_process(state_dir):
    with Collector() as collector:
        earlier, start = len(notices()), len(events()) + 1
        collector.usual = lambda request: (
            (400, {}, b"") if any(body.get("seq") == start or body["action"] == "export-refused"
                                  for body in request.bodies) else collector.OK)
        with agent_with(exporters={"out": {"type": "otlp", "url": collector.url}}) as agent:
            [refused] = wait_for(lambda: notices()[earlier:])
            assert (refused["action"], refused["target"]) == ("export-refused", "out")
            assert refused["count"] == 1 and "HTTP 400" in refused["detail"]
            wait_for(lambda: any(body.get("size", 0) >= refused["seq"]
                                 for body in collector.bodies))
            os.kill(export_pid(agent), signal.SIGKILL)
            wait_for(lambda: any(body["action"] == "export-failed" and "137" in body["detail"]
                                 for body in collector.events()))
        # The refusal of a notice made no further notice.
        assert [record["action"] for record in notices()[earlier:]] == ["export-refused",
                                                                        "export-failed"]


def test_an_idle_agent_lingers_and_then_says_what_it_leaves():
    own = ["--state-dir", SCRATCH / f"state-{next(serial)}"]
    collector, settings = Collector(), Path("/etc/bailiff/agent.yaml")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(json.dumps({"idle": "1s", "export_linger": "3s", "exporters": {
        "out": {"type": "otlp", "url": collector.url}}}))
    try:
        assert bailiff("run", *own, "-p", "base", "--", "true").returncode == 0
        ended = time.monotonic()
        wait_for(lambda: not ON_DEMAND.read_text())
        assert time.monotonic() - ended > 2.5
        *log, notice = events(None, *own)
        assert (notice["action"], notice["count"]) == ("export-pending", len(log))
        with collector:
            assert bailiff("export", "--once", *own).returncode == 0
        assert collector.events() == [*log, notice]
    finally:
        settings.unlink()


def test_retention_that_overtakes_an_exporter_is_in_the_log(monkeypatch):
    monkeypatch.setenv("BAILIFF_STATE_DIR", str(SCRATCH / "retained"))
    out = SCRATCH / "later/out.jsonl"
    exporters = {"out": {"type": "file", "path": out}}
    with agent_with(exporters=exporters, segment_size="1K"):
        assert bailiff("run", "-p", "base", "--", "cat", "/etc/fstab").returncode == 1
        wait_for((SCRATCH / "retained/export/out.json").exists)
    with agent_with(retain_size="1K"):
        wait_for(lambda: not list((SCRATCH / "retained/log").glob("0000000001.*")))
    out.parent.mkdir()
    with agent_with(exporters=exporters):
        wait_for(out.exists)
    [hole] = [record for line in out.read_text().splitlines()
              if (record := json.loads(line))["action"] == "export"]
    [notice] = [record for record in notices() if record["action"] == "export-missed"]
    assert (hole["first_seq"], hole["count"]) == (1, notice["count"])
    assert notice["count"] == events()[0]["seq"] - 1


@pytest.fixture(scope="module")
def host(state_dir):
    """An agent that serves metrics and sends denials to a journald that is not there yet."""
    port = free_port()
    os.environ["BAILIFF_STATE_DIR"] = f"{state_dir}-watched"
    with agent_with(metrics={"listen": port}, exporters={
            "journal": {"type": "journald", "filter": {"verdict": "denied"}}}) as agent:
        agent.port, agent.box = port, Worker({}, flags=["--label", "team=evals"])
        yield agent
        assert agent.box.close() == 0


def test_journald_gets_what_waited_for_it(host):
    def journal(*matches):
        done = subprocess.run(["journalctl", "-D", "/run/log/journal", "-o", "json", "--all", "-t",
                               "bailiff", *matches], capture_output=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    [denial] = host.box.do(r"open(b'/etc/\xff\n\x1b[2JPRIORITY=0', 'w')").denials
    wait_for(lambda: scrape(host.port)['export_failures_total{exporter="journal"}'])
    if not Path("/etc/machine-id").exists() or not Path("/etc/machine-id").read_text().strip():
        Path("/etc/machine-id").write_text(os.urandom(16).hex() + "\n")
    with running("/lib/systemd/systemd-journald", stderr=subprocess.DEVNULL):
        [entry] = wait_for(lambda: journal(f"BAILIFF_SEQ={denial['seq']}"))
        assert wait_for(lambda: journal("BAILIFF_TYPE=checkpoint"))
        assert not journal("BAILIFF_VERDICT=allowed")
    assert json.loads(entry["BAILIFF_JSON"]) == denial
    assert (entry["PRIORITY"], entry["BAILIFF_SANDBOX"]) == ("4", host.box.name)
    assert r"/etc/\xff\x0a\x1b[2J" in entry["MESSAGE"]


def test_prometheus_scrapes_the_agent(host):
    def query(expression):
        status, text = get(port, f"/api/v1/query?query={expression}") or (0, "")
        return status == 200 and [item["value"][1] for item in json.loads(text)["data"]["result"]]

    port, rules = free_port(), Path(BINARY).parents[1] / "packaging/prometheus/alerts.yml"
    (SCRATCH / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "2s"}, "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "bailiff",
                            "static_configs": [{"targets": [f"127.0.0.1:{host.port}"]}]}]}))
    host.box.do(FORBIDDEN).events
    denied = sum(record["count"] for record in events(None, "--denied") if "quiet" not in record)
    # Debian's build defaults to the machine's own settings and data.
    with running(tool("prometheus"), f"--web.listen-address=127.0.0.1:{port}",
                 f"--config.file={SCRATCH}/prometheus.yml", f"--storage.tsdb.path={SCRATCH}/series",
                 stderr=subprocess.DEVNULL):
        wait_for(lambda: query("up") == ["1"], 120)
        assert query("sum(bailiff_operations_total{verdict='denied'})") == [str(denied)]
        assert query("bailiff_sandboxes{mode='enforce'}") == query("bailiff_agent_up") == ["1"]
    assert get(host.port, "/healthz")[0] == 200


def test_follow_shows_a_denial_promptly(host):
    arrivals, delays = queue.Queue(), []
    with running(BINARY, "events", "--follow", "--json", "--since", "0s", "--label", "team=evals",
                 stdout=subprocess.PIPE) as follower:
        threading.Thread(daemon=True, target=lambda: [
            arrivals.put((time.time(), line)) for line in follower.stdout]).start()
        wait_for(lambda: host.box.do(FORBIDDEN) and not arrivals.empty())
        for number in range(9):
            tried = host.box.do(f"result = time.time(); libc.creat(b'/{number}', 0)")
            while f'"/{number}"'.encode() not in (arrival := arrivals.get(timeout=30))[1]:
                pass
            delays.append(arrival[0] - tried.result)
    print("seconds from denial to output:", *(f"{delay:.3f}" for delay in sorted(delays)))
    assert statistics.median(delays) < 0.1


def test_top_measures_a_live_sandbox(host):
    host.box.do(r"libc.creat(b'/\x1b]2;owned\x07', 0)")
    spinner = host.box.do("""
        ballast = b'x' * (40 << 20)
        result = os.fork()
        while not result:
            pass
        """)
    try:
        with Terminal([BINARY, "top"], 80, 24) as terminal:
            lines = terminal.shows(lambda lines: "%" in lines[3])
    finally:
        host.box.do("os.kill(pid, 9)", pid=spinner.result)
    print(*lines, sep="\n")
    name, _, mode, _, cpu, memory, *_ = lines[3].split()
    assert lines[0].startswith(f"agent up (pid {host.pid})   1 live")
    assert (name, mode) == (host.box.name, "enforce")
    assert int(cpu[:-1]) > 10 and 40 < int(memory.removesuffix("M")) < 100
    assert r"/\x1b]2;owned\x07" in "".join(lines)
