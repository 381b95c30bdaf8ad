"""Podman, Docker and containerd, set up as docs/runners.md says, with systemd's cgroups."""

import contextlib
import json
import os
import re
import socket
from pathlib import Path

import pytest

from containers import image, image_tar
from harness import SCRATCH, denials, serial
from machine import CHECKOUT, SETTINGS, events, sh, until
from resolvers import Dnsmasq

MANUAL = (CHECKOUT / "docs/runners.md").read_text()
WRAPPER = "/usr/bin/bailiff-oci-runtime"
POLICY = Path("/etc/bailiff/policies/container.yaml")
SECRET, RULE = "/srv/data/secret", "files.deny: /data/secret"
TRY = ["cat", SECRET, "/srv/open"]
BRIDGE, PORT = "192.0.2.1", 8443
DAEMON = "systemd-run -q -p Type=notify -p Delegate=yes -p KillMode=process -p TimeoutSec=600 -u"


def recipe(path):
    """The block of the manual that follows the file's name."""
    return re.search(rf"`{re.escape(path)}`.*?```\w+\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture(scope="module", autouse=True)
def engines(installed):
    unpacked = Path(os.environ["ENGINES"])
    for folder in ("sbin", "usr/bin", "usr/sbin", "usr/lib/x86_64-linux-gnu",
                   "usr/share/containers"):
        Path("/", folder).mkdir(exist_ok=True)
        for source in (unpacked / folder).iterdir():
            Path("/", folder, source.name).unlink(missing_ok=True)
            Path("/", folder, source.name).symlink_to(source)
    # Docker would take the parser's complaint of having no settings for its version.
    Path("/etc/apparmor").mkdir(exist_ok=True)
    Path("/etc/apparmor/parser.conf").write_text("")
    # Without it runc warns, and Podman shows that in place of any error.
    sh("modprobe tun")
    POLICY.write_text(json.dumps({"version": 1, "extends": "container",
                                  "files": {"deny": "/data/secret"},
                                  "network": {"allow": f"api.test:{PORT}"}}))


class Engine:
    """One whose command line is Docker's."""

    def __init__(self, command):
        self.command = command

    def call(self, *words, **options):
        return sh(self.command, *words, **options)

    def run(self, *command, flags=(), **options):
        """The result also has the container's id as its `name`."""
        record = SCRATCH / f"id-{next(serial)}"
        done = self.call("run", "--cidfile", record, "--network=none", *flags, "tiny", *command,
                         **options)
        done.name = record.read_text() if record.exists() else None
        return done

    def start(self):
        return self.run("sleep", "900", flags=["-d"]).name

    def exec(self, name, *command):
        return self.call("exec", name, *command, check=False)

    def remove(self, name):
        self.call("kill", name)


class Containerd(Engine):
    def run(self, *command, flags=(), **options):
        name = f"ctr-{next(serial)}"
        done = self.call("run", *flags, "--runc-binary", WRAPPER, "--env=PATH=/bin", "--rootfs",
                         image(), name, *command, **options)
        done.name = name
        return done

    def start(self):
        return self.run("sleep", "900", flags=["-d", "--null-io"]).name

    def exec(self, name, *command):
        return self.call("task", "exec", f"--exec-id={next(serial)}", name, *command, check=False)

    def remove(self, name):
        self.call("task", "delete", "-f", name)


@pytest.fixture(scope="module")
def containerd():
    config = SCRATCH / "containerd.toml"
    config.write_text('version = 2\nroot = "/disk/containerd"\n'
                      'disabled_plugins = ["io.containerd.grpc.v1.cri"]\n'
                      '[grpc]\naddress = "/run/containerd/test.sock"\n')
    sh(DAEMON, "containerd", "/usr/bin/containerd", "--config", config)
    return Containerd("ctr -a /run/containerd/test.sock")


@pytest.fixture(scope="module")
def docker(containerd):
    config = SCRATCH / "daemon.json"
    config.write_text(json.dumps({
        **json.loads(recipe("/etc/docker/daemon.json")), "data-root": "/disk/docker",
        "hosts": ["unix:///run/docker-test.sock"], "containerd": "/run/containerd/test.sock",
        "iptables": False, "bip": f"{BRIDGE}/24", "dns": [BRIDGE], "group": "root"}))
    sh(DAEMON, "docker", "/usr/sbin/dockerd", "--config-file", config)
    engine = Engine(f"/usr/bin/docker --config {SCRATCH}/client -H unix:///run/docker-test.sock")
    engine.call("import", image_tar(), "tiny")
    return engine


def podman_with(name, settings, *flags):
    config, trust = SCRATCH / f"{name}.conf", SCRATCH / "trust.json"
    config.write_text(settings)
    (storage := SCRATCH / "storage.conf").write_text(
        '[storage]\ndriver = "overlay"\ngraphroot = "/disk/podman"\nrunroot = "/run/podman"\n')
    trust.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    (registries := SCRATCH / "registries.conf").touch()
    engine = Engine(f"CONTAINERS_CONF={config} CONTAINERS_STORAGE_CONF={storage} "
                    f"CONTAINERS_REGISTRIES_CONF={registries} podman {' '.join(flags)}")
    if engine.call("image", "exists", "tiny", check=False).returncode:
        engine.call("import", "--signature-policy", trust, image_tar(), "tiny")
    return engine


@pytest.fixture(scope="module")
def podman():
    return podman_with("wrapped", recipe("/etc/containers/containers.conf"))


@pytest.fixture(scope="module")
def podman_hook():
    (hooks := SCRATCH / "hooks.d").mkdir()
    (hooks / "bailiff.json").write_text(recipe("/usr/share/containers/oci/hooks.d/bailiff.json"))
    return podman_with("hooked", f'[engine]\nruntime = "crun"\nhooks_dir = ["{hooks}"]\n')


@pytest.fixture(params=["containerd", "docker", "podman", "podman_hook"])
def engine(request):
    return request.getfixturevalue(request.param)


def refusals(name):
    return [(record["target"], record["rule"]) for record in denials(events("--sandbox", name))]


def assert_confined(done):
    assert (done.returncode, done.stdout) == (1, "open\n"), done.stderr
    assert "Permission denied" in done.stderr


def test_a_container_is_confined_from_its_first_instruction(engine):
    done = engine.run(*TRY, check=False)
    assert_confined(done)
    until(lambda: events("--sandbox", done.name)[-1].get("cause") == "ended")
    assert refusals(done.name) == [(SECRET, RULE)]


def test_exec_is_confined_until_the_container_is_detached(engine):
    name = engine.start()
    assert_confined(engine.exec(name, *TRY))
    assert refusals(name) == [(SECRET, RULE)]
    sh("bailiff detach", name)
    assert engine.exec(name, *TRY).stdout == "secret\nopen\n"
    engine.remove(name)


def test_if_confinement_fails_the_container_does_not_start(engine):
    good = POLICY.read_text()
    POLICY.write_text("{version: 1, fiels: {}}")
    try:
        done = engine.run("echo", "started", check=False)
    finally:
        POLICY.write_text(good)
    assert done.returncode != 0 and done.stdout == ""
    assert re.search("fiels|hook `/usr/bin/bailiff`", done.stderr), done.stderr


def test_a_restarted_container_is_confined_again(docker):
    name = docker.start()
    first = events("--sandbox", name)[0]["sandbox_id"]
    sh("systemctl restart bailiff")
    assert_confined(docker.exec(name, *TRY))
    docker.call("restart", "-t0", name)
    assert_confined(docker.exec(name, *TRY))
    assert events("--sandbox", name)[0]["sandbox_id"] != first
    sh("bailiff probe", name)
    docker.remove(name)


def test_names_on_dockers_bridge(docker):
    script = "for name in api other; do nc $name.test %d -e echo $name; done" % PORT
    with socket.create_server((BRIDGE, PORT)) as server, \
            contextlib.closing(Dnsmasq([BRIDGE], f"--address=/test/{BRIDGE}", "--local=/test/")):
        record = SCRATCH / "bridged"
        done = docker.call("run", "--cidfile", record, "tiny", "sh", "-c", script, check=False)
        server.setblocking(False)
        assert server.accept()[0].recv(99) == b"api\n", done.stderr
        with pytest.raises(BlockingIOError):
            server.accept()
    assert set(refusals(record.read_text())) == {("other.test", "default")}


def test_a_container_that_goes_round_the_wrapper_is_reported(docker):
    name = docker.run("sleep", "900", flags=["-d", "--runtime=runc"]).name
    until(lambda: any(record["action"] == "unconfined" and name in record["target"]
                      for record in events("--type", "agent")))
    docker.remove(name)


def test_an_annotation_picks_among_the_hosts_choices(podman):
    (POLICY.parent / "lax.yaml").write_text("{version: 1, exec: {allow: /}}")
    flags = ["--annotation", "bailiff.policy=lax"]
    assert "containers.choices" in podman.run(*TRY, flags=flags, check=False).stderr
    SETTINGS.write_text("containers: {choices: [lax]}\n")
    assert podman.run(*TRY, flags=flags).stdout == "secret\nopen\n"
