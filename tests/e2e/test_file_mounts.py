"""Files on nested, bound, stacked and detached mounts, and the paths that they are judged by."""

import os
from errno import EACCES
from pathlib import Path
from unittest.mock import ANY

import pytest

from harness import assert_denied, serial, snapshot
from trees import (CHANGES, DISK_TREES, MS_BIND, PROTECT, READS, Operation,
                   assert_each_ends, assert_each_logged, assert_each_refused, assert_refused,
                   disk_tree, disk_trees_shared, furnish, furnish_each, in_trees, mount,
                   mount_overlay, plant, start, within)

POLICY = {
    "files": {"write": [*in_trees("rw", top=DISK_TREES), "/rw"],
              "read": [*in_trees("ro", top=DISK_TREES), "/ro"]},
    "exec": {"allow": in_trees("rw", top=DISK_TREES)},
    "process": {"allow": ["user-namespaces", "namespaces", "mount"]},
    "audit": {"files": "all"},
}
# The kernel names the mount for all but the last.
SOME = {"read": READS["read"],
        **{name: CHANGES[name] for name in ("create", "rename", "unlink", "utimes")}}
# After this an ordinary user can mount too.
UNSHARE = "checked(libc.unshare(0x10020000))\n"


@pytest.fixture(scope="module", autouse=True)
def shared_mounts():
    with disk_trees_shared():
        yield


@pytest.fixture
def box(workers, user):
    return workers(POLICY, user)


@pytest.fixture
def top():
    return disk_tree()


def elsewhere():
    """A place that no rule covers."""
    return DISK_TREES.with_name(f"elsewhere-{next(serial)}")


def assert_each_judged(box, seen_as, operations, verdict, entering=""):
    """Each operation, in a directory of its name, makes just one event."""
    folders = {name: f"{seen_as}/{name}" for name in operations}
    outcome = assert_each_ends(box, folders, operations, EACCES * (verdict == "denied"), entering)
    records = [record for record in outcome.events if record["type"] == "file"]
    rule = "default" if verdict == "denied" else ANY
    assert_each_logged(records, folders, operations, verdict=verdict, rule=rule)
    return folders


def test_nested_and_bound_mounts_go_by_the_path_that_the_workload_sees(box, bare, top, user):
    for part, verdict in ("rw", "allowed"), ("no", "denied"):
        inner, source = top / part / "outer/inner", elsewhere()
        inner.parent.mkdir(parents=True)
        mount("nested", inner.parent, "tmpfs")
        inner.mkdir()
        furnish_each(source, SOME, user)
        mount(source, inner, flags=MS_BIND)
        before = snapshot(inner)
        folders = assert_each_judged(box, inner, SOME, verdict)
    assert snapshot(inner) == before
    assert_each_ends(bare, folders, SOME, 0)


def test_paths_follow_pivot_root(box, bare, top, user):
    pivot = UNSHARE + within(top, """
        syscall(165, '.', '.', None, 0x5000, None)
        os.chdir(os.getcwd())
        syscall(155, '.', '.')
        syscall(166, '.', 2)
        """)
    for part in "rw", "no":
        furnish_each(top / part, SOME, user)
    before = snapshot(top / "no")
    assert_each_judged(box, "/rw", SOME, "allowed", pivot)
    folders = assert_each_judged(box, "/no", SOME, "denied", pivot)
    assert snapshot(top / "no") == before
    assert_each_ends(bare, folders, SOME, 0, pivot)


def test_an_allowed_name_that_is_mounted_over_opens_nothing(box, bare, top, user):
    furnish(top / "rw/covered", user)
    (top / "ro").mkdir()
    assert_refused(box, bare, top, UNSHARE + """
syscall(165, 'rw/covered', 'ro', None, 0x1000, None)
syscall(165, 'cover', 'rw/covered', 'tmpfs', 0, None)
os.utime('ro/file', (1, 1))
""", "times", "ro/file")


def test_overlay_gives_one_event_on_the_merged_path(box, bare, top, user):
    operations = {**SOME, "list": READS["list"], **{
        name: CHANGES[name] for name in ("append", "truncate", "link", "chmod", "setxattr")}}
    layers = elsewhere()
    for part in "rw", "no":
        furnish_each(layers / "lower" / part, operations, user)
    mount_overlay(layers, top)
    folders = assert_each_judged(box, top / "no", operations, "denied")
    assert os.listdir(layers / "upper") == []
    assert_each_judged(box, top / "rw", operations, "allowed")
    assert (layers / "upper/rw/append/file").read_bytes() == b"1+"
    assert_each_ends(bare, folders, operations, 0)


def test_overlay_programs_go_by_the_merged_path(box, bare, top, user):
    operations = {"exec": Operation(start("./true"), "exec", "true"),
                  "mprotect": Operation("fd = os.open('true', 0)" + PROTECT, "map", "true")}
    layers = elsewhere()
    for part in "rw", "ro":
        plant(layers / "lower" / part, user, {"true": Path("/bin/true").read_bytes()})
    mount_overlay(layers, top)
    assert_each_refused(box, bare, lambda: top / "ro", operations)
    folders = dict.fromkeys(operations, top / "rw")
    records = [record for record in assert_each_ends(box, folders, operations, 0).events
               if record["type"] == "exec" and record["target"].endswith("true")]
    assert_each_logged(records, folders, operations, rule=f"exec.allow: {DISK_TREES}/*/rw")


def test_a_path_that_only_spells_an_allowed_one_matches_no_rule(box, bare, top, user):
    furnish(top / "no/rw", user)
    furnish(top / "rw", user)
    detached = "place = syscall(428, -100, 'no', 1)\n"
    unmounted = ("syscall(165, 'no', 'no', None, 0x1000, None); place = os.open('no', os.O_PATH)\n"
                 "syscall(166, 'no', 2)\n")
    foreign = "place = os.open('.', os.O_PATH)\n" + UNSHARE
    read, remove = "os.open('rw/file', 0, dir_fd=place)", "os.unlink('rw/file', dir_fd=place)"
    # Such a target is shown without the slash of a whole path.
    inner = {"target": "rw/file"}
    assert_each_refused(box, bare, lambda: top, {
        "other-namespace": Operation(foreign + read, "read", more={"target": f"{top}/rw/file"[1:]}),
        "detached": Operation(detached + read, "read", more=inner),
        "unmounted": Operation(unmounted + remove, "remove", more=inner),
    }, rule="path-unreachable")


def test_a_directory_that_has_left_its_bind_mount_matches_no_rule(box, bare, top, user):
    plant(top / "rw", user, {"view": None, "source": None, "source/moving": None,
                             "source/moving/file": b"whole"})
    mount(top / "rw/source", top / "rw/view", flags=MS_BIND)
    code = within(top / "rw", """
        place = os.open('view/moving', os.O_PATH)
        os.rename('source/moving', 'moved')
        try:
            os.open('file', os.O_WRONLY | os.O_TRUNC, dir_fd=place)
        finally:
            os.rename('moved', 'source/moving')
        """)
    assert_denied(box, bare, code, EACCES, {"rule": "path-unreachable"},
                  (top / "rw/source/moving/file").read_bytes)


def test_times_on_a_filesystem_that_the_kernel_also_mounts_need_write(workers):
    folder = "/sys/kernel/tracing"
    assert_denied(workers(POLICY), workers(None), f"os.utime('{folder}', (1, 1))", EACCES,
                  {"action": "times", "target": folder}, lambda: os.stat(folder).st_mtime_ns)
