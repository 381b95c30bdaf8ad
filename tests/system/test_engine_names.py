"""Lookups go to the resolvers that the host or the engine chose, and never the workload."""

import contextlib
import json
import socket
import socketserver
import threading
from errno import EPERM
from pathlib import Path

import pytest

from engines import PORT, refusals
from harness import SCRATCH, denials, serial
from machine import UNSTABLE, events, sh, until, write_unit
from resolvers import Dnsmasq

RESOLVER, ROGUE, SITE, LISTED, FORBIDDEN = (f"198.51.100.{number}" for number in range(1, 6))
RESOLV_CONF = Path("/etc/resolv.conf")
ENGINES = pytest.mark.parametrize("engine", ["docker", "podman", "podman_hook"], indirect=True)
REDIRECT = f"echo nameserver {ROGUE} >/etc/resolv.conf"
RESOLVED = "/run/systemd/resolve/io.systemd.Resolve"
SERVE = ["nc", "-ll", "-p", str(PORT), "-e", "echo", "db"]


class SayAddress(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(f"{self.request.getsockname()[0]}\n".encode())
        self.request.shutdown(socket.SHUT_WR)


@pytest.fixture(scope="module", autouse=True)
def resolver(installed):
    """Starts the sites, and the host's resolver."""
    for address in (RESOLVER, ROGUE, SITE, LISTED, FORBIDDEN):
        sh(f"ip address add {address} dev lo")
    RESOLV_CONF.write_text(f"nameserver {RESOLVER}\n")
    with socketserver.TCPServer(("", PORT), SayAddress) as sites, contextlib.closing(
            Dnsmasq([RESOLVER], f"--address=/test/{SITE}", "--local=/#/")) as started:
        threading.Thread(target=sites.serve_forever, daemon=True).start()
        yield started
        sites.shutdown()
    RESOLV_CONF.write_text("")


@pytest.fixture(scope="module")
def rogue(resolver):
    """Gives the forbidden site for any name."""
    with contextlib.closing(Dnsmasq([ROGUE], f"--address=/#/{FORBIDDEN}")) as started:
        yield started


def calls(*names):
    """A script that prints what each site says."""
    return "".join(f"nc {name} {PORT} -e sh -c 'cat >&2' 2>&1 | grep -v '^nc:'; "
                   for name in names) + "true"


def refused(name):
    return {target.split(":")[0] for target, _ in refusals(name)}


@ENGINES
def test_the_engines_files_count_and_the_workloads_changes_do_not(engine, rogue):
    script = f"{REDIRECT}; echo {FORBIDDEN} db >>/etc/hosts; " + \
        calls("api.test", "listed.test", "other.test", "db")
    done = engine.run("sh", "-c", script, network="bridge",
                      flags=["--add-host", f"listed.test:{LISTED}"])
    assert done.stdout.split() == [SITE, LISTED], done.stderr
    assert refused(done.name) == {"other.test", FORBIDDEN} and not rogue.asked()


@ENGINES
def test_a_user_defined_network(engine):
    network = f"net-{next(serial)}"
    engine.call("network", "create", network)
    peer = engine.run(*SERVE, network=network, flags=["-d", "--name=db"]).name
    try:
        done = engine.run("sh", "-c", calls("db", "api.test", "other.test"), network=network)
    finally:
        engine.remove(peer)
    assert done.stdout.split() == ["db", SITE], done.stderr
    assert refused(done.name) <= {"other.test", "other.test.dns.podman"}


@pytest.mark.parametrize("engine", ["docker", "podman"], indirect=True)
def test_a_network_that_is_joined_later_and_restarts(engine, rogue):
    network = f"net-{next(serial)}"
    engine.call("network", "create", network)
    peer = engine.run(*SERVE, network=network, flags=["-d", "--name=db"]).name
    name = engine.start(network="bridge")

    def said(script):
        return engine.exec(name, "sh", "-c", script).stdout.split()

    try:
        engine.call("network", "connect", network, name)
        assert said(f"{calls('db')}; {REDIRECT}") == ["db"]
        said(f"echo {FORBIDDEN} listed.test >>/etc/hosts")
        sh("systemctl restart bailiff")
        assert said(calls("api.test")) == [SITE]
        engine.call("restart", "-t0", name)
        assert said(calls("db", "api.test", FORBIDDEN)) == ["db", SITE] and not rogue.asked()
    finally:
        engine.remove(name)
        engine.remove(peer)


@pytest.mark.skipif(not UNSTABLE, reason="Debian 12 has no Compose plugin")
def test_compose(docker):
    (project := SCRATCH / "compose.yaml").write_text(json.dumps({"services": {
        "db": {"image": "tiny", "command": SERVE, "stop_signal": "KILL"},
        "job": {"image": "tiny", "depends_on": ["db"],
                "command": ["sh", "-c", calls("db", "api.test", "other.test")]}}}))
    try:
        done = docker.call("compose", "-f", project, "run", "--rm", "-T", "job")
    finally:
        docker.call("compose", "-f", project, "down")
    assert done.stdout.split() == ["db", SITE], done.stderr


def test_a_step_of_a_build_looks_names_up(docker):
    (context := SCRATCH / "fetching").mkdir()
    (context / "Dockerfile").write_text(
        f"FROM tiny\nRUN ({calls('api.test', 'other.test')}) >/tmp/said\n")
    sh(f"DOCKER_BUILDKIT=1 {docker.command} build -t fetching {context}")
    assert docker.call("run", "--network=none", "fetching", "cat", "/tmp/said").stdout == \
        f"{SITE}\n"


def test_with_nss_resolve_lookups_still_go_through_the_gate(unpacked, resolver):
    switch = Path("/etc/nsswitch.conf")
    earlier = switch.read_text()
    (policy := SCRATCH / "resolved.yaml").write_text(
        f"{{version: 1, extends: eval, network: {{allow: 'api.test:{PORT}'}}}}")
    (work := SCRATCH / "resolved").mkdir()
    Path("/etc/systemd/resolved.conf").write_text(f"[Resolve]\nDNS={RESOLVER}\nLLMNR=no\n")
    # An unpacked module is a link into the cache, which the policy does not cover.
    [module] = Path("/usr/lib").glob("*/libnss_resolve.so.2")
    code = module.read_bytes()
    module.unlink()
    module.write_bytes(code)
    # It uses no resolver until some link but the loopback has an address.
    sh("ip link add up0 type veth peer name up1; ip address add 198.51.100.99/32 dev up0; "
       "ip link set up0 up; ip link set up1 up")
    write_unit("resolved", """
        [Service]
        Type=notify
        ExecStart=/lib/systemd/systemd-resolved
        """)
    sh("systemctl start resolved")
    switch.write_text("passwd: files\ngroup: files\nhosts: files resolve [!UNAVAIL=return] dns\n")
    RESOLV_CONF.unlink()
    RESOLV_CONF.symlink_to("/run/systemd/resolve/stub-resolv.conf")
    script = ("for name in api unlisted; do getent ahostsv4 $name.test | head -n 1; done; "
              "/usr/bin/python3 -ISc 'import socket; "
              f"print(socket.socket(socket.AF_UNIX).connect_ex(\"{RESOLVED}\"))'")
    try:
        until(lambda: SITE in sh("getent ahostsv4 ready.test", check=False).stdout, 30)
        done = sh(f"bailiff run --name resolved -p {policy} -- sh -c", script, cwd=work)
        assert "unlisted.test" not in resolver.asked()
        control = sh(script)
    finally:
        switch.write_text(earlier)
        RESOLV_CONF.unlink()
        RESOLV_CONF.write_text(f"nameserver {RESOLVER}\n")
        sh("systemctl stop resolved")
    assert [line.split()[0] for line in control.stdout.splitlines()] == [SITE, SITE, "0"]
    assert [line.split()[0] for line in done.stdout.splitlines()] == [SITE, str(EPERM)]
    assert "unlisted.test" in resolver.asked() and "io.systemd" not in done.stderr, done.stderr
    records = events("--sandbox", "resolved")
    assert {record["target"] for record in denials(records)} == {"unlisted.test"}
    assert any(record["target"] == RESOLVED and record["exe"].endswith("getent")
               for record in denials(records, quiet=True))
