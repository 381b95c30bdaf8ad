"""What the shipped policies let through, and what they keep out."""

import json
from pathlib import Path

import pytest

NAMES = sorted(path.stem for path in (Path(__file__).parents[2] / "policies").glob("*.yaml"))

ALLOWED = {
    "exec": "/bin/sh /usr/bin/env /job/a.out /job/.env/bin/python /run/bailiff-home/a",
    "list": "/etc /job/.env /job/.env.d /job/.docker /run/bailiff-home/.ssh",
    "read": """/etc/passwd /etc/ld.so.cache /etc/resolv.conf /etc/localtime /etc/gitconfig
        /etc/mime.types /etc/debian_version /etc/ssl/certs/ca-certificates.crt /proc/mounts
        /proc/cpuinfo /sys/fs/cgroup/a/b/memory.max /usr/include/stdio.h /job/.env.example
        /job/a/.env.local.sample /job/id_rsa.pub /job/tests/server.pem /job/.npmrc""",
    "write": """/dev/null /dev/tty /dev/ptmx /dev/shm/a /tmp/a /job/.git/config
        /job/.env/pyvenv.cfg /run/bailiff-home/.netrc""",
}
DENIED = {
    "read": """/job/.env /job/a/b/.env.production /job/.ssh/config /job/keys/id_ed25519
        /job/.aws/credentials /job/.netrc /job/.git-credentials /job/.kube/config
        /job/.docker/config.json /job/.config/gcloud/a /etc/shadow /etc/shadow-
        /etc/ssl/private/a.key /home/someone/a /job2/a /proc/kcore /dev/mem""",
    "write": "/usr/bin/a /etc/passwd /job/.env /proc/sys/kernel/core_pattern /sys/fs/cgroup/a",
    "connect": "192.0.2.1:443 udp://192.0.2.1:53 169.254.169.254:80 /run/docker.sock",
}


def cases(table, verdict):
    return [(action, target, verdict) for action in table for target in table[action].split()]


@pytest.fixture
def ask(bailiff):
    def run(*args):
        return json.loads(bailiff("why", "--json", "--var", "WORKDIR=/job", *args).stdout)

    return run


@pytest.mark.parametrize("name", NAMES)
def test_passes_a_strict_check(bailiff, name):
    result = bailiff("check", "--strict", name)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "action, target, verdict", cases(ALLOWED, "allowed") + cases(DENIED, "denied"))
def test_eval(ask, action, target, verdict):
    answer = ask(action, target)
    assert (answer["verdict"], answer["quiet"]) == (verdict, False)


def test_harmless_tries_are_quiet(ask):
    assert ask("connect", "/var/run/nscd/socket")["quiet"]
    assert ask("read", "/etc/pip.conf")["quiet"]


def test_base_leaves_the_working_directory_out(ask):
    assert ask("-p", "base", "read", "/job/a")["verdict"] == "denied"
