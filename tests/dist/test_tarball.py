"""The tarball of `make dist`, on hosts that could not run the ordinary build."""

import hashlib
import json
import os
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, SCRATCH, serial, wait_for
from monitoring import Collector

TOP = "/opt/any name"
BAILIFF = f"{TOP}/bin/bailiff"
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/root"}
# Only the NSS module knows the second user, and its groups.
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/nsswitch.conf": "passwd: files extrausers\ngroup: files extrausers\nhosts: files dns\n",
    "var/lib/extrausers/passwd": "remote:x:4000:4000::/home/remote:/bin/sh\n",
    "var/lib/extrausers/group": "remote:x:4000:\nteam:x:4001:remote\n",
    "srv/secret": "secret\n",
}
PIVOT = """
    mount --bind "$0" "$0"
    for folder in proc sys dev; do mount --rbind /$folder "$0/$folder"; done
    mount -t tmpfs -o mode=755 none "$0/run"
    cd "$0"
    /run/guest/busybox pivot_root . old
    /old/run/guest/busybox umount -l /old
    echo ready
    read line
"""


class Host:
    """A mount namespace whose root is `root`, with the tarball unpacked in it."""

    def __init__(self, root):
        self.root = root
        for name in f"proc sys dev run old root tmp var/tmp job .{TOP[:4]}".split():
            (root / name).mkdir(parents=True, exist_ok=True)
        (root / "job").chmod(0o777)
        for name, text in FILES.items():
            self.write(name, text)
        subprocess.run(["tar", "-xf", os.environ["TARBALL"], "-C", root / "opt"], check=True)
        [top] = (root / "opt").iterdir()
        top.rename(f"{root}{TOP}")
        self.holder = subprocess.Popen(["unshare", "--mount", "sh", "-ec", PIVOT, root],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"ready\n"
        self.enter = ["/usr/bin/nsenter", f"--target={self.holder.pid}", "--mount", "--wdns=/job"]

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def run(self, *command, **variables):
        return subprocess.run([*self.enter, *command], env={**ENVIRONMENT, **variables},
                              capture_output=True, text=True, timeout=300)

    def events(self, *flags):
        return [json.loads(line)
                for line in self.run(BAILIFF, "events", "--json", *flags).stdout.splitlines()]

    def close(self):
        assert self.run(BAILIFF, "unload").returncode == 0
        self.holder.communicate(b"\n")


@pytest.fixture(scope="class")
def debian():
    host = Host(shutil.copytree(os.environ["DEBIAN11"], SCRATCH / "debian", symlinks=True))
    yield host
    host.close()


@pytest.fixture(scope="class")
def empty():
    (SCRATCH / "empty/bin").mkdir(parents=True)
    for name in "sh", "cat":
        shutil.copy("/run/guest/busybox", SCRATCH / "empty/bin" / name)
    host = Host(SCRATCH / "empty")
    yield host
    host.close()


def assert_file_is_denied(host):
    name = f"run-{next(serial)}"
    done = host.run(BAILIFF, "run", "--name", name, "--", "sh", "-c",
                    "echo fine >out; cat out /srv/secret")
    assert (done.returncode, done.stdout) == (1, "fine\n"), done.stderr
    assert "Permission denied" in done.stderr
    assert ("read", "/srv/secret") in [(record["action"], record["target"])
                                       for record in host.events("--sandbox", name, "--denied")]
    assert host.run("cat", "/srv/secret").stdout == "secret\n"


class TestDebian11:
    def test_the_ordinary_build_cannot_start(self, debian):
        assert (debian.root / "etc/debian_version").read_text().startswith("11.")
        shutil.copy(BINARY, debian.root / "job/ordinary")
        assert debian.run("/job/ordinary", "--version").returncode == 127

    def test_doctor_is_content_through_a_link(self, debian):
        (debian.root / "usr/bin/bailiff").symlink_to(BAILIFF)
        done = debian.run("bailiff", "doctor")
        assert done.returncode == 0, done.stdout + done.stderr
        code = Path(f"{debian.root}{TOP}/libexec/bailiff/lib/bailiff").read_bytes()
        assert [record["sha256"] for record in debian.events("--type", "agent")
                if "hooks" in record] == [hashlib.sha256(code).hexdigest()]

    def test_a_file_is_denied(self, debian):
        assert_file_is_denied(debian)

    def test_a_connection_and_a_name_are_denied(self, debian):
        debian.write("etc/resolv.conf", "nameserver 127.0.0.1\n")
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
            dial = f": >/dev/tcp/127.0.0.1/{port}"
            done = debian.run(BAILIFF, "run", "--name", "net", "--", "bash", "-c",
                              f"getent hosts unknown.test; {dial}")
            assert done.returncode == 1 and "Operation not permitted" in done.stderr
            assert debian.run("bash", "-c", dial).returncode == 0
        assert {record["target"] for record in debian.events("--sandbox", "net", "--denied")} >= \
            {f"127.0.0.1:{port}", "unknown.test"}

    def test_nothing_of_the_tarball_reaches_the_workload(self, debian):
        debian.write("job/all.yaml", '{version: 1, extends: eval, env: {keep: "*"}}')
        done = debian.run(BAILIFF, "run", "-p", "all.yaml", "--", "sh", "-c",
                          "env; cat /proc/self/maps; ls -l /proc/self/fd", KEPT="yes")
        assert "KEPT=yes" in done.stdout and "libc-2.31.so" in done.stdout, done.stderr
        assert TOP not in done.stdout and "LD_" not in done.stdout

    @pytest.mark.parametrize("flags, variables, ids", [
        (["--user", "remote"], {}, "4000 4000 4001"),
        (["--user", "4000:team"], {}, "4000 4001"),
        ([], {"SUDO_UID": "4000"}, "4000 4000 4001"),
    ])
    def test_users_that_only_the_hosts_module_knows(self, debian, flags, variables, ids):
        done = debian.run(BAILIFF, "run", *flags, "--", "sh", "-c", "id -u; id -G", **variables)
        assert done.stdout.split() == ids.split(), done.stderr

    @pytest.mark.parametrize("user", ["absent", "4294967296", "+0", "--service=files", "0:+0"])
    def test_an_unknown_user_is_refused(self, debian, user):
        done = debian.run(BAILIFF, "run", f"--user={user}", "--", "true")
        assert done.returncode == 125 and "there is no" in done.stderr

    def test_persist_is_refused_and_leaves_nothing(self, debian):
        done = debian.run(BAILIFF, "attach", "-p", "base", "--unit", "worker", "--persist")
        assert done.returncode == 2
        assert "does not work from the tarball; install the package" in done.stderr
        assert not [*debian.root.glob("etc/bailiff/*"), *debian.root.glob("etc/**/worker.*")]

    def test_the_runtime_knows_its_name(self, debian):
        assert "Stand in for runc" in debian.run(f"{BAILIFF}-oci-runtime", "--help").stdout

    def test_the_export_worker_trusts_red_hats_authorities(self, debian):
        authorities = debian.root / "etc/pki/tls/certs/ca-bundle.crt"
        authorities.parent.mkdir(parents=True)
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                        "/CN=localhost", "-keyout", SCRATCH / "key", "-out", authorities],
                       check=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(authorities, SCRATCH / "key")
        collector = Collector(tls=tls)
        collector.start()
        debian.write("job/agent.yaml", json.dumps({"exporters": {"out": {
            "type": "otlp", "url": f"https://localhost:{collector.port}"}}}))
        assert debian.run(BAILIFF, "unload").returncode == 0
        with subprocess.Popen([*debian.enter, BAILIFF, "agent", "--config", "agent.yaml"],
                              env=ENVIRONMENT) as agent:
            try:
                wait_for(lambda: any(body.get("target") == "/srv/secret"
                                     for body in collector.bodies), 240)
                children = subprocess.check_output(["pgrep", "-P", str(agent.pid)]).split()
                assert len(children) == 3
                for pid in agent.pid, *map(int, children):
                    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
                    assert all(TOP in line for line in maps if ".so" in line)
            finally:
                agent.terminate()
                collector.stop()
        assert debian.run(BAILIFF, "export", "--help").returncode == 0
        assert debian.run(BAILIFF, "diff", "--help").returncode == 0


class TestNoLibraries:
    def test_a_file_is_denied(self, empty):
        assert_file_is_denied(empty)
