"""A sandbox's resolv.conf and hosts are followed, until a workload could have written them."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from attached import CGROUPS, remove_cgroup
from containers import bundle
from harness import BINARY, SCRATCH, bailiff, denials, events, serial, wait_for, write_policy
from network import Server
from resolvers import Dnsmasq
from test_agent import stop_agent

# Each resolver gives an address of its own for every name.
FIRST, SECOND, ROGUE = "127.0.7.1", "127.0.7.2", "127.0.7.3"
ANSWERS = {FIRST: "203.0.113.1", SECOND: "203.0.113.2", ROGUE: "203.0.113.3"}
LOOK = "busybox nslookup -type=a api.test 192.0.2.53 | busybox grep -o '203.0.113.*'"
NETWORK = {"allow": ["api.test:443", "db.test:443"]}
HOST_FILE = Path("/etc/resolv.conf")


@pytest.fixture(scope="module", autouse=True)
def resolvers(state_dir):
    with contextlib.ExitStack() as stack:
        for host, answer in ANSWERS.items():
            stack.enter_context(contextlib.closing(Dnsmasq([host], f"--address=/test/{answer}")))
        yield
    HOST_FILE.write_text("")
    wait_for(lambda: bailiff("ps", "--json").stdout.strip() == "[]")
    if (CGROUPS / "containers").exists():
        remove_cgroup(CGROUPS / "containers")


def crun(*words, **options):
    policy = write_policy({"extends": "container", "network": NETWORK})
    return subprocess.run([BINARY, "oci-runtime", "-p", policy, "--runtime=crun", *words],
                          text=True, stdin=subprocess.DEVNULL, timeout=300, **options)


@contextlib.contextmanager
def created(file, script="sleep 900", place="/etc/resolv.conf"):
    """Yields a container that has not started, and a function that runs a script in it."""
    folder = bundle("sh", "-c", script, mounts=[(file, place)], network=False)
    with open(folder / "log", "w") as log:
        crun("create", "-b", folder, folder.name, stdout=log, stderr=log, check=True)
    try:
        yield folder, lambda script: crun("exec", folder.name, "sh", "-c", script,
                                          stdout=subprocess.PIPE).stdout.strip()
    finally:
        crun("delete", "-f", folder.name, check=True)


def engines_file(text=""):
    (file := SCRATCH / f"resolv-{next(serial)}").write_text(text)
    return file


def restart_agent():
    stop_agent()
    assert bailiff("ps").returncode == 0


def test_a_containers_file_is_followed_until_the_workload_writes_it():
    file = engines_file()
    with created(file, f"{LOOK}; sleep 900") as (folder, inside):
        file.write_text(f"nameserver {FIRST}\n")
        crun("start", folder.name, check=True)
        assert wait_for((folder / "log").read_text) == f"{ANSWERS[FIRST]}\n"
        restart_agent()
        file.write_text(f"nameserver {SECOND}\n")
        wait_for(lambda: inside(LOOK) == ANSWERS[SECOND])

        inside(f"echo nameserver {ROGUE} >/etc/resolv.conf")
        # An engine that edits the file keeps the workload's lines.
        with open(file, "a") as edited:
            edited.write("search example.test\n")
        assert ROGUE in file.read_text() and inside(LOOK) == ANSWERS[SECOND]
        restart_agent()
        assert inside(LOOK) == ANSWERS[SECOND]


@pytest.mark.any_kernel
def test_an_address_that_leaves_the_hosts_file_is_closed():
    gone, renamed, kept = servers = [Server(f"203.0.113.{last}", 443) for last in (11, 12, 13)]
    file = engines_file(f"{gone.host} api.test\n{renamed.host} api.test\n"
                        f"{kept.host} db.test api.test\n")
    dial = "; ".join(f"nc {server.host} 443 -e echo open 2>&1" for server in servers)

    def reached():
        before = [server.received()[0] for server in servers]
        said = inside(dial)
        found = [server for server, count in zip(servers, before) if server.received()[0] > count]
        assert said.count("Operation not permitted") == len(servers) - len(found), said
        return found

    with created(file, place="/etc/hosts") as (folder, inside):
        crun("start", folder.name, check=True)
        restart_agent()
        assert reached() == servers
        file.write_text(f"{renamed.host} other.test\n{kept.host} api.test\n")
        wait_for(lambda: reached() == [kept])
        assert {record["target"] for record in denials(events(folder.name))} == \
            {gone.target, renamed.target}
        file.write_text(f"{gone.host} api.test\n")
        wait_for(lambda: reached() == [gone])
        stop_agent()
        file.write_text("")
        assert bailiff("ps").returncode == 0
        wait_for(lambda: not reached())
    for server in servers:
        server.dial().close()
        server.close()


@pytest.mark.slow
def test_one_container_cannot_choose_the_resolver_of_another_that_shares_its_file():
    file = engines_file(f"nameserver {FIRST}\n")
    with created(file) as (one, in_one), created(file) as (other, in_other):
        crun("start", one.name, check=True)
        in_one(f"echo nameserver {ROGUE} >/etc/resolv.conf")
        crun("start", other.name, check=True)
        with created(file) as (later, in_later):
            crun("start", later.name, check=True)
            assert [in_other(LOOK), in_later(LOOK)] == [ANSWERS[FIRST]] * 2


@contextlib.contextmanager
def shell(name, **policy):
    """Yields a function that has a shell under `bailiff run` print one line."""
    (work := SCRATCH / name).mkdir()
    path = write_policy({"extends": "eval", "network": NETWORK, **policy})
    with subprocess.Popen([BINARY, "run", "--name", name, "-p", path, "--", "sh"], cwd=work,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        def ask(script):
            print(f'echo "$({script})"', file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


def replace_host_file(resolver):
    HOST_FILE.with_suffix(".new").write_text(f"nameserver {resolver}\n")
    HOST_FILE.with_suffix(".new").rename(HOST_FILE)


@pytest.mark.any_kernel
def test_the_hosts_file_is_followed_unless_the_policy_let_the_workload_write_it():
    replace_host_file(FIRST)
    writing = {"files": {"write": str(HOST_FILE)}}
    with shell("plain") as plain, shell("writer", **writing) as writer, \
            shell("reloaded", **writing) as reloaded, shell("audited", mode="audit") as audited:
        assert audited(LOOK) == ANSWERS[FIRST]
        assert [ask(LOOK) for ask in (plain, writer, reloaded)] == [ANSWERS[FIRST]] * 3
        strict = write_policy({"extends": "eval", "network": NETWORK})
        assert bailiff("reload", "reloaded", "-p", strict).returncode == 0
        replace_host_file(SECOND)
        wait_for(lambda: plain(LOOK) == ANSWERS[SECOND])
        assert [writer(LOOK), reloaded(LOOK), audited(LOOK)] == [ANSWERS[FIRST]] * 3


@pytest.mark.any_kernel
def test_a_workload_cannot_link_the_hosts_file_to_one_that_it_may_not_write():
    (folder := SCRATCH / "resolver").mkdir()
    (folder / "resolv.conf").write_text(f"nameserver {FIRST}\n")
    HOST_FILE.unlink()
    HOST_FILE.symlink_to(folder / "resolv.conf")
    other = engines_file(f"nameserver {SECOND}\n")
    with shell("linker", files={"write": str(folder)}) as linker, shell("witness") as witness:
        assert [linker(LOOK), witness(LOOK)] == [ANSWERS[FIRST]] * 2
        linker(f"ln -sf {other} {folder}/resolv.conf")
        wait_for(lambda: witness(LOOK) == ANSWERS[SECOND])
        assert linker(LOOK) == ANSWERS[FIRST]
    replace_host_file(FIRST)


@pytest.mark.any_kernel
def test_check_warns_of_a_grant_on_the_way_to_the_hosts_file():
    (link := SCRATCH / "on-the-way").symlink_to(real := engines_file())
    HOST_FILE.unlink()
    HOST_FILE.symlink_to(link)
    try:
        for path in real, link:
            grant = {"write": f"{SCRATCH}/{path.name[:3]}*"}
            done = bailiff("check", "--strict", write_policy({"files": grant}))
            assert done.returncode == 1
            assert f"change {path}, which /etc/resolv.conf leads to" in done.stderr
        mended = write_policy({"files": {"write": f"{SCRATCH}/res*", "read_only": real}})
        assert bailiff("check", "--strict", mended).returncode == 0
    finally:
        replace_host_file(FIRST)
