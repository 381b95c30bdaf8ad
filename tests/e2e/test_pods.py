"""Containers that are laid out as a kubelet lays out a pod. tests/kubernetes has a real one."""

import contextlib
import errno
import json
import shlex
import shutil
import subprocess
import uuid

import pytest

from attached import CGROUPS, remove_cgroup
from containers import bundle
from harness import BINARY, SCRATCH, bailiff, denials, events, serial, wait_for, write_policy

POD, POD6, NODE = "198.51.100.2", "2001:db8:5::2", "198.51.100.1"
ANSWER = "exec nc -ll -p 8080 -e echo served"


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def crun(*words, **options):
    return subprocess.run([BINARY, "oci-runtime", "--runtime=crun", *map(str, words)],
                          stdin=subprocess.DEVNULL, timeout=300, **options)


@pytest.fixture(scope="module", autouse=True)
def network(state_dir):
    shell(f"ip netns add pod; ip link add node type veth peer name eth0 netns pod; "
          f"ip address add {NODE}/30 dev node; ip link set node up; "
          f"ip -n pod address add {POD}/30 dev eth0; "
          f"ip -n pod address add {POD6}/64 dev eth0 nodad; "
          "ip -n pod link set eth0 up; ip -n pod link set lo up")
    yield
    shell("ip link delete node; ip netns delete pod")
    wait_for(lambda: bailiff("ps", "--json").stdout.strip() == "[]")
    remove_cgroup(CGROUPS / "kubepods")


def member(uid, script, parent=None, mounts=(), network="/run/netns/pod"):
    """A bundle in the one network, whose cgroup is under the pod's unless `parent` is given."""
    facts = {"sandbox-uid": uid, "sandbox-name": "web", "sandbox-namespace": "team",
             "container-type": "container", "container-name": "main", "image-name": "tiny"}
    folder = bundle("sh", "-c", script, network=False, mounts=mounts, annotations={
        f"io.kubernetes.cri.{name}": value for name, value in facts.items()})
    config = json.loads((folder / "config.json").read_text())
    config["linux"]["namespaces"].append({"type": "network", "path": network})
    config["linux"]["cgroupsPath"] = f"/kubepods/{parent or 'pod' + uid}/{folder.name}"
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def output(folder):
    done = crun("run", "-b", folder, folder.name, capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()


@contextlib.contextmanager
def serving(folder, port="8080"):
    crun("run", "-d", "-b", folder, folder.name, check=True, stdout=subprocess.DEVNULL,
         stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: port in subprocess.getoutput("ss -N pod -ltun"))
        yield folder.name
    finally:
        crun("delete", "-f", folder.name, check=True)


@pytest.fixture(scope="module")
def server(network):
    uid = str(uuid.uuid4())
    with serving(member(uid, ANSWER)) as name:
        yield uid, name


def verdicts(name):
    return [(record["verdict"], record["rule"]) for record in events(name, "--type", "net")]


CALL_ALL = f"for host in 127.0.0.1 ::1 {POD} {POD6}; do nc $host 8080; done"


def test_a_pods_containers_reach_each_other(server):
    folder = member(server[0], CALL_ALL)
    assert output(folder) == ["served"] * 4
    assert verdicts(folder.name) == [("allowed", "own-socket")] * 4
    assert events(folder.name, "--type", "net")[0]["labels"].items() >= {
        "namespace": "team", "pod": "web", "container": "main", "image": "tiny"}.items()


@pytest.mark.parametrize("forged", [False, True])
def test_another_pod_does_not_even_in_the_same_network(server, forged):
    """A forged one has the pod's annotations, as an image could bring them, but not its cgroup."""
    folder = member(server[0], CALL_ALL, "elsewhere") if forged else member(str(uuid.uuid4()),
                                                                            CALL_ALL)
    assert [line.rpartition(": ")[2] for line in output(folder)] == ["Operation not permitted"] * 4
    assert verdicts(folder.name) == [("denied", "default")] * 4


ECHO = """
from socket import *
local, udp = socket(AF_UNIX), socket(type=SOCK_DGRAM)
local.bind("\\0echo"); local.listen(); udp.bind(("", 8125))
while True: udp.sendto(*udp.recvfrom(9))
"""
ASK = f"""
from socket import *
local, udp = socket(AF_UNIX), socket(type=SOCK_DGRAM)
print(local.connect_ex("\\0echo"))
for host in "127.0.0.1", "{POD}":
    try: udp.sendto(b"back", (host, 8125)); print(udp.recv(9).decode())
    except OSError as error: print(error.errno)
"""


def test_datagrams_and_unix_sockets_stay_within_a_pod():
    def python(uid, program):
        return member(uid, f"exec /usr/bin/python3 -IS -c {shlex.quote(program)}",
                      mounts=[(path, path) for path in ("/usr", "/lib", "/lib64")])

    uid = str(uuid.uuid4())
    with serving(python(uid, ECHO), "8125"):
        assert output(python(uid, ASK)) == ["0", "back", "back"]
        assert output(other := python(str(uuid.uuid4()), ASK)) == [str(errno.EPERM)] * 3
    assert [record["target"] for record in denials(events(other.name))] == [
        "@echo", "127.0.0.1:8125", f"{POD}:8125"]


def test_only_the_kubelet_calls_a_pod_without_a_rule(server):
    def call(name, *prefix):
        program = shutil.copy("/usr/bin/curl", SCRATCH / name)
        return subprocess.run([*prefix, program, "-s", "--connect-timeout", "2", "--local-port",
                               "40000-40100", f"telnet://{POD}:8080"], stdin=subprocess.DEVNULL,
                              capture_output=True, text=True).stdout

    assert call("kubelet") == "served\n"
    assert call("kubelet2") == call("kubelet", "unshare", "--pid", "--fork") == ""
    assert call("kubelet", "setpriv", "--reuid=65534") == ""
    assert bailiff("reload", server[1], "-p", "container").returncode == 0
    assert call("kubelet") == "served\n"
    assert call("curl") == ""
    wait_for(lambda: verdicts(server[1]).count(("allowed", "kubelet")) == 2)
    assert {record["action"] for record in denials(events(server[1]))} == {"accept"}


@pytest.mark.any_kernel
def test_the_nodes_address_is_not_that_of_a_pod_in_its_network():
    folder = member(str(uuid.uuid4()), f"nc {NODE} 30080", network="/proc/1/ns/net")
    assert output(folder)[0].endswith("Operation not permitted")
    assert [record["target"] for record in denials(events(folder.name))] == [f"{NODE}:30080"]


@pytest.mark.any_kernel
def test_a_pods_domain_wins_over_a_policys_default():
    (resolv := SCRATCH / f"resolv-{next(serial)}").write_text("search team.svc.cluster.test\n")
    folder = member(str(uuid.uuid4()), "true", mounts=[(resolv, "/etc/resolv.conf")])
    policy = write_policy({"extends": "container", "vars": {"POD_DOMAIN": "other.svc.cluster.test"},
                           "network": {"allow": ["db:1", "api.$POD_DOMAIN:1"]}})
    crun("-p", policy, "run", "-b", folder, folder.name, check=True)
    effective = json.dumps(events(folder.name)[0]["policy"]["network"])
    assert "db.team.svc.cluster.test:1" in effective and "other" not in effective


@pytest.mark.any_kernel
def test_a_pod_cannot_write_the_names_of_its_next_container():
    (hosts := SCRATCH / f"hosts-{next(serial)}").write_text("127.0.0.1 localhost\n")
    folder = member(str(uuid.uuid4()), "echo 192.0.2.9 api.test >>/etc/hosts",
                    mounts=[(hosts, "/etc/hosts")])
    assert output(folder) == ["sh: can't create /etc/hosts: Read-only file system"]
    assert hosts.read_text() == "127.0.0.1 localhost\n"
