"""Podman, Docker and containerd, set up as docs/containers.md says, with systemd's cgroups."""

import json
import re
from pathlib import Path

import pytest

from containers import image, image_tar
from harness import SCRATCH, denials, serial
from machine import CHECKOUT, UNITS, events, sh, write_unit

MANUAL = (CHECKOUT / "docs/containers.md").read_text()
WRAPPER = "/usr/bin/bailiff-oci-runtime"
POLICY = Path("/etc/bailiff/policies/container.yaml")
SECRET, RULE = "/srv/data/secret", "files.deny: /data/secret"
TRY = ["cat", SECRET, "/srv/open"]
PORT = 8443
ALLOWED = [f"{name}:{PORT}" for name in ("api.test", "listed.test", "db", "db.dns.podman")]
DAEMON = "[Service]\nType=notify\nDelegate=yes\nKillMode=process\nTimeoutSec=600\nExecStart={}\n"


def recipe(path):
    """The block of the manual that follows the file's name."""
    return re.search(rf"`{re.escape(path)}`.*?```\w+\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture(scope="session")
def engines(installed, unpacked):
    # Docker would take the parser's complaint of having no settings for its version.
    Path("/etc/apparmor").mkdir(exist_ok=True)
    Path("/etc/apparmor/parser.conf").write_text("")
    # Without it runc warns, and Podman shows that in place of any error.
    sh("modprobe tun")
    POLICY.write_text(json.dumps({"version": 1, "extends": "container",
                                  "files": {"deny": "/data/secret"},
                                  "network": {"allow": ALLOWED, "listen": PORT}}))


class Engine:
    """One whose command line is Docker's."""

    def __init__(self, command):
        self.command = command

    def call(self, *words, **options):
        return sh(self.command, *words, **options)

    def run(self, *command, flags=(), network="none", **options):
        """The result also has the container's id as its `name`."""
        record = SCRATCH / f"id-{next(serial)}"
        done = self.call("run", "--cidfile", record, "--network", network, *flags, "tiny", *command,
                         **options)
        done.name = record.read_text() if record.exists() else None
        return done

    def start(self, *flags, **options):
        return self.run("sleep", "900", flags=["-d", *flags], **options).name

    def exec(self, name, *command):
        return self.call("exec", name, *command, check=False)

    def remove(self, name):
        self.call("kill", name)
        self.call("rm", "-f", name)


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


@pytest.fixture(scope="session")
def containerd(engines):
    config = SCRATCH / "containerd.toml"
    config.write_text('version = 2\nroot = "/disk/containerd"\n'
                      'disabled_plugins = ["io.containerd.grpc.v1.cri"]\n'
                      '[grpc]\naddress = "/run/containerd/test.sock"\n')
    write_unit("containerd", DAEMON.format(f"/usr/bin/containerd --config {config}"))
    sh("systemctl start containerd")
    return Containerd("ctr -a /run/containerd/test.sock")


@pytest.fixture(scope="session")
def docker(containerd):
    config = SCRATCH / "daemon.json"
    config.write_text(json.dumps({
        **json.loads(recipe("/etc/docker/daemon.json")), "data-root": "/disk/docker",
        "hosts": ["unix:///run/docker-test.sock"], "containerd": "/run/containerd/test.sock",
        "iptables": False, "ip6tables": False, "bip": "192.0.2.1/24", "group": "root"}))
    (UNITS / "docker.service.d").mkdir()
    drop_in = "/etc/systemd/system/docker.service.d/runtime.conf"
    Path(drop_in).write_text(recipe(drop_in))
    write_unit("docker", DAEMON.format(f"/usr/sbin/dockerd --config-file {config}"))
    sh("systemctl start docker")
    engine = Engine(f"/usr/bin/docker --config {SCRATCH}/client -H unix:///run/docker-test.sock")
    engine.call("import", image_tar(), "tiny")
    return engine


def podman_with(name, settings, *flags):
    config, trust = SCRATCH / f"{name}.conf", Path("/etc/containers/policy.json")
    trust.parent.mkdir(exist_ok=True)
    config.write_text(settings)
    (storage := SCRATCH / "storage.conf").write_text(
        '[storage]\ndriver = "overlay"\ngraphroot = "/disk/podman"\nrunroot = "/run/podman"\n')
    trust.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    (registries := SCRATCH / "registries.conf").touch()
    engine = Engine(f"CONTAINERS_CONF={config} CONTAINERS_STORAGE_CONF={storage} "
                    f"CONTAINERS_REGISTRIES_CONF={registries} podman {' '.join(flags)}")
    if engine.call("image", "exists", "tiny", check=False).returncode:
        engine.call("import", image_tar(), "tiny")
    return engine


@pytest.fixture(scope="session")
def podman(engines):
    return podman_with("wrapped", recipe("/etc/containers/containers.conf"))


@pytest.fixture(scope="session")
def podman_hook(engines):
    (hooks := SCRATCH / "hooks.d").mkdir()
    (hooks / "bailiff.json").write_text(recipe("/usr/share/containers/oci/hooks.d/bailiff.json"))
    return podman_with("hooked", f'[engine]\nruntime = "crun"\nhooks_dir = ["{hooks}"]\n')


@pytest.fixture
def engine(request):
    """Takes an engine's name as its indirect parameter."""
    return request.getfixturevalue(request.param)


def refusals(name):
    return [(record["target"], record["rule"]) for record in denials(events("--sandbox", name))]


def assert_confined(done):
    assert (done.returncode, done.stdout) == (1, "open\n"), done.stderr
    assert "Permission denied" in done.stderr
