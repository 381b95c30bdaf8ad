"""Where a filesystem ignores case, a file has names that no deny rule spells."""

import json
import os
import shutil
import socket
import subprocess
from errno import EACCES, EPERM

import pytest

from harness import Worker, assert_denied, assert_works, bailiff, serial
from test_local_sockets import unix_server
from trees import DISK_TREES, disk_tree, disk_trees_shared, mount_overlay, plant, unmount

POLICY = {
    "files": {"write": [DISK_TREES], "deny": ["**/.env", "**/answers"]},
    "network": {"unix": [DISK_TREES]},
}
# Each with the least size that it takes, in MiB.
MAKERS = {"vfat": (["mkfs.vfat"], 1),
          "exfat": (["mkfs.exfat"], 4),
          "exfat-fuse": (["mkfs.exfat"], 4),
          "ext4": (["mkfs.ext4", "-q", "-O", "casefold,^has_journal"], 1),
          "xfs": (["mkfs.xfs", "-q"], 300)}
READ = "result = open(path).read()"


@pytest.fixture(scope="module", autouse=True)
def shared_mounts():
    subprocess.run(["modprobe", "loop"], check=True)
    with disk_trees_shared():
        yield


@pytest.fixture
def user():
    return "root"


@pytest.fixture
def mounted():
    """Gives a new filesystem of a kind."""
    tops = []

    def make(kind, *options, top=None):
        image = DISK_TREES / f"{kind}-{next(serial)}.img"
        top = top or image.with_suffix("")
        top.mkdir(exist_ok=True)
        maker, size = MAKERS[kind]
        image.touch()
        os.truncate(image, size << 20)
        subprocess.run([*maker, *options, image], check=True, capture_output=True)
        subprocess.run(["mount", "-t", kind, "-o", "loop", image, top], check=True)
        tops.append((top, image))
        return top

    yield make
    for top, image in reversed(tops):
        unmount(top)
        image.unlink()


def set_casefold(directory, sign="+"):
    subprocess.run(["chattr", f"{sign}F", directory], check=True)


def forget_spellings():
    """A cached name keeps the spelling that came first."""
    os.sync()
    with open("/proc/sys/vm/drop_caches", "w") as caches:
        caches.write("2")


def assert_unread(box, bare, path):
    event = {"action": "read", "rule": "case-insensitive"}
    forget_spellings()
    assert_denied(box, bare, READ, EACCES, {**event, "target": path}, path.read_text, path=path)


@pytest.mark.parametrize("kind", ["vfat", "exfat", "ext4"])
def test_no_spelling_passes_a_deny_rule(workers, bare, mounted, kind):
    box, top = workers(POLICY), mounted(kind) / "folded"
    top.mkdir()
    if kind == "ext4":
        set_casefold(top)
    (top / "answers").mkdir()
    if kind == "ext4":
        set_casefold(top / "answers", "-")
    for secret in ".env", "answers/key":
        (top / secret).write_text("secret")

    assert_unread(box, bare, top / ".ENV")
    assert_unread(box, bare, top / "ANSWERS/key")
    assert_denied(box, bare, "os.mkdir(path)", EACCES,
                  {"action": "create", "rule": "case-insensitive"}, top, path=top / "new")
    for action, name in ("read", ".ENV"), ("connect", "socket"):
        answer = bailiff("why", "-p", box.policy, "--json", action, top / name)
        assert (answer.returncode, json.loads(answer.stdout)["rule"]) == (1, "case-insensitive")


def test_programs_and_sockets_there_are_denied_too(workers, bare, mounted):
    box, top = workers({**POLICY, "exec": {"allow": [DISK_TREES]}}), mounted("ext4") / "folded"
    top.mkdir()
    set_casefold(top)
    program, address = shutil.copy("/usr/bin/touch", top / "touch"), str(top / "socket")
    mark, event = top.parent / "ran", {"rule": "case-insensitive"}

    assert_denied(box, bare, "subprocess.run([program, mark], check=True, env={})", EACCES,
                  {**event, "action": "exec", "target": program}, mark.exists,
                  program=program, mark=mark)
    assert mark.exists()
    assert_denied(box, bare, "socket.socket(1).connect(to)", EPERM,
                  {**event, "action": "connect", "target": address},
                  unix_server(address, socket.SOCK_STREAM), to=address)


def test_xfs_works_unless_it_was_made_to_ignore_case(workers, bare, mounted):
    box, top = workers(POLICY), mounted("xfs")
    create = "open(path, 'x').close()"
    assert_works(box, create, path=top / ".ENV")
    for _ in range(2):
        assert_works(box, READ, path=top / ".ENV")
    assert bailiff("why", "-p", box.policy, "read", top / ".ENV").returncode == 0

    try:
        mounted("xfs", "-n", "version=ci", top=top)
    except subprocess.CalledProcessError:
        # Newer kernels are built to refuse it themselves.
        assert b"(ascii-ci=1) not supported by kernel" in subprocess.check_output("dmesg")
        return
    assert_denied(box, bare, create, EACCES,
                  {"action": "create", "rule": "case-insensitive", "target": top / ".ENV"}, top,
                  path=top / ".ENV")
    assert (top / ".env").exists()
    assert_unread(box, bare, top / ".ENV")
    answer = bailiff("why", "-p", box.policy, "--json", "read", top / ".ENV")
    assert (answer.returncode, json.loads(answer.stdout)["rule"]) == (1, "case-insensitive")


def assert_found_at_the_start(bare, top):
    box = Worker(POLICY)
    assert_unread(box, bare, top / ".ENV")
    assert box.close() == 0
    answer = bailiff("why", "-p", box.policy, "--json", "read", top / ".ENV")
    assert (answer.returncode, json.loads(answer.stdout)["rule"]) == (1, "case-insensitive")


def test_a_server_that_ignores_case_is_found_out(bare, mounted):
    top = mounted("exfat-fuse")
    (top / ".env").write_text("secret")
    assert_found_at_the_start(bare, top)


def test_a_server_with_no_name_to_try_has_denies_match_either_case(bare, mounted):
    top = mounted("exfat-fuse")
    box = Worker(POLICY)
    for name in ".env", "notes":
        (top / name).write_text(name)
    forget_spellings()
    assert_denied(box, bare, READ, EACCES, {"rule": "files.deny: **/.env"}, top, path=top / ".ENV")
    assert assert_works(box, READ, path=top / "notes").result == "notes"
    assert box.close() == 0


def test_an_overlay_on_xfs_that_ignores_case_is_found_out(bare, mounted):
    try:
        layers = mounted("xfs", "-n", "version=ci")
    except subprocess.CalledProcessError:
        assert b"(ascii-ci=1) not supported by kernel" in subprocess.check_output("dmesg")
        return
    top = disk_tree()
    plant(layers / "lower", "root", {".env": b"secret"})
    try:
        mount_overlay(layers, top)
    except AssertionError:
        # Some kernels refuse such a layer themselves.
        assert b"overlayfs: " in subprocess.check_output("dmesg")
        return
    assert_found_at_the_start(bare, top)
    unmount(top)


def test_a_policy_can_accept_such_filesystems(workers, mounted):
    box = workers({**POLICY, "process": {"allow": "case-insensitive"}})
    top = mounted("vfat")
    for name in "notes", ".env":
        (top / name).write_text(name)
    assert assert_works(box, READ, path=top / "NOTES").result == "notes"
    for name in ".ENV", ".env":
        forget_spellings()
        assert box.do(READ, path=top / name).errno == EACCES
    assert bailiff("why", "-p", box.policy, "read", top / "notes").returncode == 0


def test_a_directory_that_keeps_case_works_until_it_is_made_anew_to_ignore_it(
        workers, bare, mounted):
    box, top = workers(POLICY), mounted("ext4") / "plain"
    top.mkdir()
    (top / ".ENV").write_text("harmless")
    for _ in range(2):
        assert assert_works(box, READ, path=top / ".ENV").result == "harmless"

    (top / ".ENV").unlink()
    set_casefold(top)
    (top / ".env").write_text("secret")
    assert_unread(box, bare, top / ".ENV")
