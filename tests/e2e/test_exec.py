"""Starting programs, mapping code, pins, and the digests in the log."""

import hashlib
import mmap
import os
import shutil
from pathlib import Path

import pytest

from harness import ARM, HAS_LSM, SCRATCH, TREES, assert_works, bailiff, matches
from trees import (MS_BIND, PROGRAMS, PROTECT, Operation, assert_each_ends, assert_each_logged,
                   assert_each_refused, assert_refused, assert_succeeds, by_program, in_trees,
                   install_programs, mount, mount_overlay, new_tree, plant, start, unmount, within)

# Root's alone, so that an allow follows the links in it.
LINKS = Path("/run/exec-links")
SERVED = Path("/run/exec-served")
LAYERS, MERGED = SCRATCH / "exec-layers", TREES / "exec-merged"
LOADER = "/lib/ld-linux-aarch64.so.1" if ARM else "/lib64/ld-linux-x86-64.so.2"
RETURN_42 = "40058052c0035fd6" if ARM else "b82a000000c39090"
TRUE = Path("/bin/true").read_bytes()
SCRIPT = b"#!/bin/sh\nexit 0\n"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


# No `base`, which would allow all of /usr.
POLICY = {
    "extends": [],
    "files": {"write": [*in_trees("rw"), "/dev/null"],
              "read": [*in_trees("ro"), "/etc/{ld.so.cache,locale.alias}", "/proc/self"],
              "deny": in_trees("rw/denied")},
    "exec": {
        "allow": ["/usr/bin/python3", "/bin/sh", "/usr/bin/awk", "/usr/bin/{env,echo}", LOADER,
                  LINKS / "true", PROGRAMS, SERVED / "usr/bin/true", *in_trees("rw"),
                  {"path": in_trees("rw/pinned*"), "except": "**/*.sh",
                   "sha256": sha256(TRUE)},
                  {"path": in_trees("rw/pinned.sh"), "sha256": sha256(SCRIPT)}],
        "libraries": ["/usr/lib", *in_trees("rw2")],
        "deny": [LINKS / "echo"],
    },
    "audit": {"files": "none"},
}


@pytest.fixture(scope="module", autouse=True)
def surroundings():
    """A sandbox sees only the links and mounts that were there at its start."""
    install_programs()
    mount_overlay(LAYERS, MERGED)
    LINKS.mkdir()
    (LINKS / "true").symlink_to("/bin/busybox")
    (LINKS / "alternative").symlink_to("/bin/echo")
    (LINKS / "echo").symlink_to("alternative")
    SERVED.mkdir()
    (host := SCRATCH / "exec-host").mkdir()
    mount("host", host, "virtiofs", flags=os.ST_RDONLY)
    # A guest of another architecture has its programs in a folder of the host's.
    mount(f"{host}{os.environ.get('GUEST_ROOT', '')}", SERVED, flags=MS_BIND)
    unmount(host)
    yield
    unmount(SERVED)
    unmount(MERGED)
    shutil.rmtree(LINKS)


@pytest.fixture
def box(workers, user):
    return workers(POLICY, user)


@pytest.fixture
def tree(user):
    return plant(new_tree(), user, {**dict.fromkeys(["rw", "rw2", "ro"]), "ro/true": TRUE})


@pytest.fixture
def put(tree, user):
    return lambda name, content=TRUE: plant(tree, user, {name: content}) / name


def load(path):
    """The loader reports a refused mapping only in words."""
    return (f"done = subprocess.run([{LOADER!r}, {path!r}], env={{}}, capture_output=True)\n"
            "if b'failed to map' in done.stderr: raise OSError(errno.EACCES, '')\n"
            "done.check_returncode()")


def started(outcome):
    return [record for record in outcome.events if record["action"] == "exec"]


def test_an_allow_holds_for_every_spelling(box):
    spellings = [("/bin/sh", "-c", "", "a"), ("/usr/bin/sh", "-c", ":"), ("/bin/dash", "-c", ":"),
                 ("/bin/python3", "-V"), (os.path.realpath("/usr/bin/python3"), "-V"),
                 ("/bin/awk", ""), ("/etc/alternatives/awk", ""), (LINKS / "true",),
                 ("/usr/bin/busybox", "true")]
    outcome = box.do("\n".join(start(*command) for command in spellings))
    assert (outcome.errno, outcome.denials) == (0, [])
    assert [(record["target"], record["args"]) for record in started(outcome)] == \
        [(os.path.realpath(command[0]), list(map(str, command))) for command in spellings]


def test_a_deny_holds_for_every_spelling(box, bare, tree):
    assert_each_refused(box, bare, lambda: tree, {
        name: Operation(start(name, "", "a"), "exec", "/usr/bin/echo",
                        more={"args": [name, "", "a"]})
        for name in ("/bin/echo", "/usr/bin/echo", f"{LINKS}/echo")
    }, type="exec", rule=f"exec.deny: {LINKS}/echo")


def test_a_rule_on_a_multi_call_program_draws_a_warning(workers):
    done = bailiff("check", workers(POLICY).policy)
    assert "multi-call binary /usr/bin/busybox" in done.stdout + done.stderr


def test_exec_deny_leaves_reading_and_files_deny_leaves_nothing(box, bare, tree, put):
    assert_succeeds(box, tree, "open('/bin/echo')")
    put("rw/denied")
    assert_refused(box, bare, tree, start("rw/denied"), "exec", "rw/denied",
                   rule=f"files.deny: {TREES}/*/rw/denied")


def script_for(interpreter):
    return f"#!{interpreter}\n: >rw/ran\n".encode()


@pytest.mark.parametrize("line, chain", [
    ("/bin/sh", ["/usr/bin/dash"]), ("/usr/bin/env sh", ["/usr/bin/env", "/usr/bin/dash"]),
], ids=["direct", "env"])
def test_an_allowed_script_with_an_allowed_interpreter_runs(box, tree, put, line, chain):
    script = put("rw/script", script_for(line))
    first, *rest = started(assert_succeeds(box, tree, start(script)))
    assert (tree / "rw/ran").exists()
    assert matches(first, {"target": script, "interpreter": line.split()[0], "verdict": "allowed",
                           "sha256": sha256(script_for(line)) if HAS_LSM else None})
    assert [record["target"] for record in rest] == chain and rest[0]["script"] == str(script)


def test_a_script_needs_both_itself_and_its_interpreter_allowed(box, bare, tree, put):
    for name, line in {"ro/sh": "/bin/sh", "ro/bash": "/bin/bash", "rw/bash": "/bin/bash",
                       "rw/env": "/usr/bin/env bash"}.items():
        put(name, script_for(line))
    by_env = ("if subprocess.call('rw/env', env={'PATH': '/bin'}, stderr=subprocess.DEVNULL):\n"
              "    raise OSError(errno.EACCES, '')")
    assert_each_refused(box, bare, lambda: tree, {
        "script": Operation(start("ro/sh"), "exec", "ro/sh", more={"interpreter": "/bin/sh"}),
        "both": Operation(start("ro/bash"), "exec", "ro/bash", more={"interpreter": "/bin/bash"}),
        "interpreter": Operation(start("rw/bash"), "exec", "/usr/bin/bash",
                                 more={"script": "rw/bash"}),
        "env": Operation(by_env, "exec", "/usr/bin/bash", more={"args": ["bash", "rw/env"]}),
    })


# The child's status is the errno.
BY_DESCRIPTOR = """
if os.fork() == 0:
    try:
        os.execve(fd, ['true'], {})
    except OSError as error:
        os._exit(error.errno)
if status := os.waitstatus_to_exitcode(os.wait()[1]):
    raise OSError(status, '')
"""
MEMFD = "fd = os.memfd_create('code', 0); os.write(fd, open('ro/true', 'rb').read())\n"
MAP = "mmap.mmap(fd, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)"
OPEN = "fd = os.open('ro/true', os.O_RDONLY)\n"
UNLISTED = {
    "path": Operation(start("ro/true"), "exec", "ro/true"),
    "descriptor": Operation(OPEN.replace("RDONLY", "PATH") + BY_DESCRIPTOR, "exec", "ro/true"),
    "32-bit": Operation(by_program("file_call32", "11", "ro/true", "--", "name", "word"), "exec",
                        "ro/true", more={"args": ["name", "word"]}),
    "argument-of-the-loader": Operation(load("ro/true"), "map", "ro/true"),
    "mmap": Operation(OPEN + MAP, "map", "ro/true"),
    "mprotect": Operation(OPEN + PROTECT, "map", "ro/true"),
    # The last, since the personality stays.
    "read-implies-exec": Operation(
        OPEN + "libc.personality(0x400000); " + MAP.replace("EXEC", "READ"), "map", "ro/true"),
}
THROUGH_LOADER = "os.dup2(fd, 0)\n" + load("/proc/self/fd/0")
FROM_MEMORY = {
    name: Operation(MEMFD + code, action, rule="memfd", more={"target": "memfd:code"})
    for name, code, action in [("memfd-exec", BY_DESCRIPTOR, "exec"), ("memfd-mmap", MAP, "map"),
                               ("memfd-mprotect", PROTECT, "map"),
                               ("memfd-loader", THROUGH_LOADER, "map")]
}


def test_an_unlisted_program_is_denied(box, bare, tree):
    assert_each_refused(box, bare, lambda: tree, UNLISTED, type="exec")


def test_a_memfd_is_not_code(box, bare, tree):
    assert_each_refused(box, bare, lambda: tree, FROM_MEMORY, type="exec")


def test_a_jit_maps_its_memfd_twice_as_dotnet_does(box):
    outcome = assert_works(box, """
        fd = os.memfd_create("doublemapper")
        os.ftruncate(fd, 4096)
        mmap.mmap(fd, 4096)[:8] = bytes.fromhex(program)
        libc.mmap.restype = ctypes.c_void_p
        result = []
        for protection in 5, 0:
            address = libc.mmap(None, 4096, protection, mmap.MAP_SHARED, fd, 0)
            checked(libc.mprotect(ctypes.c_void_p(address), 4096, 5))
            result.append(ctypes.CFUNCTYPE(ctypes.c_int)(address)())
        """, program=RETURN_42)
    assert outcome.result == [42, 42]


def test_an_unlisted_loader_is_denied(box, bare, tree, put):
    put("ro/loader", Path(LOADER).read_bytes())
    put("rw/true", TRUE.replace(LOADER.encode(), b"ro/loader".ljust(len(LOADER), b"\0")))
    assert_refused(box, bare, tree, start("rw/true"), "map", "ro/loader")


def test_a_library_is_mapped_but_not_started(box, bare, tree, put):
    put("rw2/true")
    put("rw2/library.so", Path(f"/lib/{os.uname().machine}-linux-gnu/libutil.so.1").read_bytes())
    assert_succeeds(box, tree, "ctypes.CDLL('rw2/library.so')")
    assert_refused(box, bare, tree, start("rw2/true"), "exec", "rw2/true")


def test_data_memfds_and_jit_memory_work(box):
    outcome = assert_works(box, """
        fd = os.memfd_create("data")
        os.truncate(f"/proc/self/fd/{fd}", 4)
        os.utime(fd)
        mmap.mmap(fd, 4)[:] = b"data"
        result = [open(f"/proc/self/fd/{fd}").read()]
        for flags in mmap.MAP_PRIVATE, mmap.MAP_SHARED:
            for protection in 3, 7:
                memory = mmap.mmap(-1, 4096, flags, protection)
                memory.write(bytes.fromhex(program))
                address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
                checked(libc.mprotect(ctypes.c_void_p(address), 4096, 5))
                result.append(ctypes.CFUNCTYPE(ctypes.c_int)(address)())
        """, program=RETURN_42)
    assert outcome.result == ["data", 42, 42, 42, 42]


# The last byte is part of a section header, so the program still runs.
ALTERED = TRUE[:-1] + b"\1"


def rewrite(path):
    """Leaves the size and the time as they were."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(ALTERED)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rewrite_by_link(path):
    os.link(path, path.with_name("alias"))
    rewrite(path.with_name("alias"))


def rewrite_by_mapping(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = ALTERED


def replace(path):
    shutil.copy2(path, path.with_name("new"))
    rewrite(path.with_name("new"))
    path.with_name("new").rename(path)


def cut_and_regrow(path):
    before = path.stat()
    os.truncate(path, len(TRUE) - 64)
    os.truncate(path, len(TRUE))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.needs_lsm
def test_a_pin_fails_once_an_outsider_changes_the_program(box, bare, tree, put):
    changes = {put(f"rw/pinned-{change.__name__}"): change for change in
               (rewrite, rewrite_by_link, rewrite_by_mapping, replace, cut_and_regrow)}
    assert_succeeds(box, tree, "\n".join(map(start, changes)))
    for path, change in changes.items():
        change(path)
    assert_each_refused(box, bare, lambda: tree, {
        path.name: Operation(start(path), "exec", path, more={"sha256": sha256(path.read_bytes())})
        for path in changes}, rule="digest-mismatch")


@pytest.mark.needs_lsm
def test_a_pin_fails_while_the_workloads_change_lasts(box, bare, tree, put):
    paths = [str(put("rw/pinned")), str(put("rw/pinned.sh", SCRIPT))]
    uses = {"program": Operation(start("rw/pinned"), "exec", "rw/pinned"),
            "script": Operation(start("rw/pinned.sh"), "exec", "rw/pinned.sh"),
            "argument-of-the-loader": Operation(load("rw/pinned"), "map", "rw/pinned")}
    use = "\n".join(operation.code for operation in uses.values())
    grow = f"\nfor path in {paths}: os.truncate(path, os.path.getsize(path) + %d)\n"
    assert_succeeds(box, tree, use + grow % 1)
    assert_each_refused(box, bare, lambda: tree, uses, rule="digest-mismatch")
    assert_succeeds(box, tree, grow % -1 + use)


def test_a_pinned_program_is_not_mapped_while_it_could_change(box, bare, tree, put):
    with open(put("rw/pinned"), "a"):
        assert_refused(box, bare, tree, load("rw/pinned"), "map", "rw/pinned",
                       rule="digest-unknown")


@pytest.mark.needs_lsm
def test_a_pin_fails_once_the_layer_beneath_an_overlay_changes(box, bare, user):
    name = f"rw/pinned-{user}"
    plant(MERGED / "rw", user, {os.path.basename(name): TRUE})
    assert_succeeds(box, MERGED, start(name))
    rewrite(LAYERS / "upper" / name)
    assert_refused(box, bare, MERGED, start(name), "exec", name, rule="digest-mismatch")


@pytest.mark.needs_lsm
def test_each_version_of_a_program_is_hashed_once(box, tree, put):
    versions = [Path("/bin/sh").read_bytes() + bytes([number]) * (1 << 19) for number in (1, 2)]
    path = put("rw/shell", versions[0])
    # The kernel counts what it reads for a hash as the process's own reading.
    outcome = assert_works(box, """
        result = []
        for last in 1, 1, 2, 2:
            if last == 2 and len(result) == 2:
                with open(path, "r+b") as file:
                    file.seek(-1 << 19, os.SEEK_END)
                    file.write(bytes([last]) * (1 << 19))
            read = subprocess.check_output([path, "-c", "read _ n </proc/self/io; echo $n"], env={})
            result.append(int(read) > 1 << 19)
        """, path=path)
    assert outcome.result == [True, False, True, False]
    assert [(record["sha256"], record.get("sha256_unreliable")) for record in started(outcome)] == \
        [(sha256(version), None) for version in versions for _ in range(2)]


@pytest.mark.needs_lsm
def test_the_digest_of_a_program_from_a_file_server_is_marked(box):
    record, = started(assert_works(box, start(SERVED / "usr/bin/true")))
    assert (record["sha256"], record["sha256_unreliable"]) == (sha256(TRUE), True)


@pytest.mark.parametrize("user", ["nobody"])
@pytest.mark.needs_lsm
def test_the_digest_of_an_allowed_memfd_is_marked(workers, tree, user):
    box = workers({**POLICY, "process": {"allow": "memfd-exec"}}, user)
    code = MEMFD + "fd = os.open(f'/proc/self/fd/{fd}', os.O_RDONLY)" + BY_DESCRIPTOR
    record, = started(assert_works(box, within(tree, code)))
    assert matches(record, {"target": "memfd:code", "rule": "process.allow",
                            "sha256": sha256(TRUE), "sha256_unreliable": True})


def test_audit_mode_records_the_same_refusals_of_code(workers, tree, put, user):
    put("ro/script", SCRIPT)
    put("rw/pinned", ALTERED)
    operations = {
        "script": Operation(start("ro/script"), "exec", "ro/script"),
        "pin": Operation(start("rw/pinned"), "exec", "rw/pinned",
                         rule="digest-mismatch" if HAS_LSM else "digest-unknown"),
        **FROM_MEMORY, **UNLISTED}
    folders = dict.fromkeys(operations, tree)
    outcome = assert_each_ends(workers({**POLICY, "mode": "audit"}, user), folders, operations, 0)
    assert_each_logged(outcome.denials, folders, operations, verdict="would-deny")
