"""What the policy forbids is recorded even where the kernel refuses it before any hook."""

import contextlib
import ctypes
import json
import os
import shutil
import struct
import subprocess
import threading
from errno import EACCES, ENOENT, ENOSYS, EPERM

import pytest

from harness import BINARY, PYTHON, SCRATCH, TREES, Worker, denials, events, run, serial
from outsiders import do_each, summary

FIRST = "the kernel refused it first"
POLICY = {"files": {"write": [f"{TREES}/*/yes"], "deny": [f"{TREES}/*/yes/closed/secret"]},
          "exec": {"allow": [f"{TREES}/*/yes"]}}
STRANGER = 2

READ = "os.open(f'{top}/%s', os.O_RDONLY)"
EXEC = "os.execv(f'{top}/%s', ['tool', 'x'])"
# Name: a call on the side of the tree that `top` names, its action, and its target there.
CALLS = {
    "read": (READ % "private", "read", "private"),
    "write": ("os.open(f'{top}/public', os.O_WRONLY)", "write", "public"),
    "append": ("open(f'{top}/public', 'a')", "write", "public"),
    "truncate": ("os.open(f'{top}/public', os.O_TRUNC)", "truncate", "public"),
    "open": ("syscall(2, f'{top}/private', os.O_RDWR)", "write", "private"),
    "creat": ("syscall(85, f'{top}/public', 0o600)", "write", "public"),
    "openat2": ("syscall(437, -100, f'{top}/private', bytes(24), 24)", "read", "private"),
    "list": ("os.listdir(f'{top}/closed')", "list", "closed"),
    "exec": (EXEC % "tool", "exec", "tool"),
    "link to a file": (READ % "to-private", "read", "private"),
    "beneath": (READ % "closed/dir/file", "read", "closed/dir/file"),
    "list beneath": ("os.listdir(f'{top}/closed/dir/')", "list", "closed/dir"),
    "write beneath": ("open(f'{top}/closed/new', 'w')", "write", "closed/new"),
    "exec beneath": (EXEC % "closed/tool", "exec", "closed/tool"),
    "untidy": (READ % "./closed//dir/../dir/./sub/../file", "read", "closed/dir/file"),
    "dotted names": (READ % "closed/.../.a/a.", "read", "closed/.../.a/a."),
    "relative": ("os.chdir(top); open('closed/dir/file')", "read", "closed/dir/file"),
    "from a descriptor": ("os.open('dir/file', 0, dir_fd=os.open(f'{top}/closed', os.O_PATH))",
                          "read", "closed/dir/file"),
    "link on the way": (READ % "to-top/closed/dir/file", "read", "closed/dir/file"),
    "link to the directory": (READ % "to-closed/dir/file", "read", "closed/dir/file"),
    "link through it": (READ % "to-dir/file", "read", "closed/dir/file"),
    "link at the end": (READ % "to-top/to-file", "read", "closed/dir/file"),
}


@pytest.fixture(scope="module")
def tree():
    """A stranger's `yes`, which the policy allows, and `no`, with the same names in each."""
    top = TREES / f"modes-{next(serial)}"
    for side in top / "yes", top / "no":
        (side / "closed/dir/sub").mkdir(parents=True)
        for name in "private", "public", "closed/secret", "closed/dir/file":
            (side / name).write_text("text")
        for name in "tool", "closed/tool":
            shutil.copy("/bin/true", side / name)
        for name, target in {"private": "private", "top": ".", "closed": side / "closed",
                             "dir": "closed/dir", "file": side / "closed/dir/file"}.items():
            (side / f"to-{name}").symlink_to(target)
        for name in "private", "tool", "closed":
            (side / name).chmod(0o700)
        for path in side, *side.rglob("*"):
            os.lchown(path, STRANGER, STRANGER)
    return top


def denials_by_call(outcome, names):
    return {name: [(record["action"], record["target"], record["verdict"], record.get("detail"))
                   for record in outcome.denials if record["pid"] == pid
                   for _ in range(record["count"])]
            for name, pid in zip(names, outcome.pids)}


def try_calls(box, top):
    outcome = do_each(box, (code for code, _, _ in CALLS.values()), top=top)
    assert dict(zip(CALLS, outcome.errnos)) == dict.fromkeys(CALLS, EACCES)
    return outcome


def each_recorded(top, verdict):
    return {name: [(action, f"{top}/{target}", verdict, FIRST)]
            for name, (_, action, target) in CALLS.items()}


def test_a_forbidden_call_that_a_mode_stops_has_one_event(workers, user, tree):
    outcome = try_calls(workers(POLICY, user), tree / "no")
    assert denials_by_call(outcome, CALLS) == each_recorded(tree / "no", "denied")
    assert {record["rule"] for record in outcome.denials} == {"default"}
    assert [record["args"] for record in outcome.denials
            if record["action"] == "exec"] == [["tool", "x"]] * 2
    assert (tree / "no/public").read_text() == "text"


def test_an_allowed_call_that_a_mode_stops_has_none(workers, user, tree):
    outcome = try_calls(workers(POLICY, user), tree / "yes")
    assert [record for record in outcome.events
            if record["type"] == "loss" or str(tree) in record["target"]] == []


@pytest.mark.any_kernel
def test_audit_mode_records_each_once(workers, tree):
    box = workers({**POLICY, "mode": "audit"}, "nobody")
    outcome = try_calls(box, tree / "no")
    assert denials_by_call(outcome, CALLS) == each_recorded(tree / "no", "would-deny")
    outcome = do_each(box, ["open(f'{top}/new', 'w')", "mount('none', top, 'tmpfs')"],
                      top=tree / "no")
    assert summary(outcome.denials) == [("create", f"{tree}/no/new", "default"),
                                        ("use", "mount", "default")]


def test_the_whole_path_is_judged_and_only_opens_are(workers, tree):
    outcome = do_each(workers(POLICY, "nobody"), [
        READ % "yes/closed/secret", READ % "no/closed/../../yes/public",
        "os.stat(f'{top}/no/closed/secret')", "os.open(f'{top}/no/closed/secret', os.O_PATH)",
        "checked(libc.access(f'{top}/no/private'.encode(), os.R_OK))",
        "os.open(f'{top}/no/closed' + '/x' * 2020, 0)", READ % "no/missing"], top=tree)
    assert outcome.errnos == [EACCES] * 6 + [ENOENT]
    secret, long = outcome.denials
    assert secret["target"] == f"{tree}/yes/closed/secret" and "deny" in secret["rule"]
    assert long["target"] == f"{tree}/no/closed" + "/x" * 2020


def test_a_path_that_grows_too_long_gives_its_tail(workers, tree):
    outcome = workers(POLICY, "nobody").do("os.chdir(top); open('closed' + '/x' * 2040)",
                                           top=tree / "no")
    record, = outcome.denials
    assert record["rule"] == "path-too-long" and record["target"].endswith("/x" * 2040)
    assert not record["target"].startswith("/")


def test_a_mode_that_a_capability_lifts_leaves_the_event_to_the_hook(workers, user, tree):
    box = workers({**POLICY, "process": {"capabilities": ["dac_override"]}}, user)
    outcome = box.do(READ % "closed/dir/file", top=tree / "no")
    assert [(record["count"], record.get("detail")) for record in outcome.denials] == [(1, None)]


def test_a_process_that_is_not_dumpable_reopens_its_streams(workers):
    outcome = workers(POLICY, "nobody").do("syscall(157, 4, 0); open('/proc/self/fd/1', 'w')")
    assert (outcome.errno, outcome.denials) == (0, [])


def test_a_search_of_path_is_quiet(workers, tree):
    closed = tree / "no/closed"
    outcome = workers(POLICY, "nobody").do("""
        os.environ['PATH'] = f'/none:{closed}:{closed}/dir/:/usr/bin'
        subprocess.run(['true'], check=True)
        subprocess.run(['env', 'true'], check=True)
        subprocess.run(['sh', '-c', 'exec true'], check=True)
        os.waitpid(os.posix_spawnp('true', ['true'], os.environ), 0)
        os.execv(f'{closed}/dir/sub/true', ['true'])
        """, closed=closed)
    assert summary(outcome.denials) == [("exec", f"{closed}/dir/sub/true", "default")]
    assert {record["target"] for record in denials(outcome.events, quiet=True)} >= {
        f"{closed}/true", f"{closed}/dir/true"}


@pytest.mark.any_kernel
def test_a_search_that_passes_no_path_on_is_quiet(tree):
    done = run({}, *PYTHON, "-c", "import os; os.wait4(os.posix_spawnp('true', ['true'], {}), 0)",
               flags=["--user", "nobody", "--fail-on-deny"],
               env={**os.environ, "PATH": f"{tree}/no/closed:/usr/bin"})
    assert done.returncode == 0, done.stderr
    assert ("exec", f"{tree}/no/closed/true", "default") in summary(
        denials(events(done.name), quiet=True))


@pytest.mark.any_kernel
@pytest.mark.parametrize("name", ["private", "closed/secret"])
def test_fail_on_deny_fails(tree, name):
    done = run(None, "sh", "-c", f"cat {tree}/no/{name}; true", cwd=tree / "yes",
               flags=["--user", "nobody", "--fail-on-deny"])
    assert done.returncode == 123 and done.stderr.count(f"{tree}/no/{name}") >= 2, done.stderr


def serve_closed_directory(device):
    """A FUSE filesystem whose top is a stranger's, with mode 0700."""
    getattr_call, init_call = 3, 26
    answers = {init_call: struct.pack("II56x", 7, 31),
               getattr_call: struct.pack("Q8xQ52xIIII12x", 600, 1, 0o40700, 2, STRANGER, STRANGER)}
    with contextlib.suppress(OSError):
        while True:
            call, number = struct.unpack_from("4xIQ", os.read(device, 1 << 20))
            body = answers.get(call, b"")
            os.write(device, struct.pack("IiQ", 16 + len(body), 0 if body else -ENOSYS, number) +
                     body)


def test_fuse_checks_a_mode_again_and_there_is_one_event():
    top, device = SCRATCH / f"fuse-{next(serial)}", os.open("/dev/fuse", os.O_RDWR)
    top.mkdir()
    options = f"fd={device},rootmode=40700,user_id=0,group_id=0,default_permissions,allow_other"
    assert ctypes.CDLL(None).mount(b"test", bytes(top), b"fuse", 0, options.encode()) == 0
    threading.Thread(target=serve_closed_directory, args=[device], daemon=True).start()
    top.stat()
    box = Worker({}, "nobody")
    outcome = box.do("open(f'{top}/file')", top=top)
    assert [(record["target"], record["count"]) for record in outcome.denials] == [
        (f"{top}/file", 1)]
    assert box.close() == 0
    subprocess.run(["umount", top], check=True)
    os.close(device)


def test_an_ordinary_users_privileged_calls_have_one_event_each(workers):
    calls = {"chroot": "os.chroot('/tmp')", "namespaces": "syscall(272, 0x20000)",
             "mount": "syscall(430, 'tmpfs', 0)"}
    outcome = do_each(workers(POLICY, "nobody"), calls.values())
    assert outcome.errnos == [EPERM] * len(calls)
    assert denials_by_call(outcome, calls) == {name: [("use", name, "denied", FIRST)]
                                               for name in calls}
    named = workers({"process": {"allow": ["namespaces"]}}, "nobody").do(calls["namespaces"])
    assert (named.errno, named.denials) == (EPERM, [])


@pytest.mark.any_kernel
def test_a_filter_of_the_workloads_own_is_not_recorded(workers):
    outcome = workers(POLICY, "nobody").do("""
        # Fails getpgid with EPERM, and asks for that to be logged.
        steps = ctypes.create_string_buffer(struct.pack(
            'HBBI' * 4, 0x20, 0, 0, 0, 0x15, 0, 1, 121, 6, 0, 0, 0x50001, 6, 0, 0, 0x7fff0000))
        syscall(317, 1, 2, struct.pack('HP', 4, ctypes.addressof(steps)))
        os.getpgid(0)
        """)
    assert (outcome.errno, outcome.denials) == (EPERM, [])


def skipped(program="observe_mode"):
    shown = subprocess.check_output(["bpftool", "-j", "prog", "show", "name", program])
    return json.loads(shown).get("recursion_misses", 0)


def race_until(done, processes, path):
    """Has processes on one CPU repeat a refused open. Counts the tries, stored and lost."""
    box, tries = Worker(POLICY, "nobody", prefix=["taskset", "1"]), 0
    while not done():
        assert tries < 300_000
        tries += processes * box.do("""
            children = []
            while len(children) < processes - 1 and (child := os.fork()):
                children.append(child)
            for _ in range(result := 500):
                libc.open(path.encode(), 0)
            child or os._exit(0)
            for child in children:
                os.waitpid(child, 0)
            """, path=path, processes=processes).result
    assert box.close() == 0
    records = events(box.name)
    assert not records[-1]["totals"].get("gaps")
    stored = sum(record["count"] for record in records if record.get("detail") == FIRST)
    return tries, stored, records[-1]["totals"]["lost"]


def losses(box):
    return [record for record in events(box.name) if record["type"] == "loss"]


@pytest.mark.needs_lsm
def test_a_skipped_run_is_a_loss_of_that_sandbox_alone(tree):
    for _ in range(3):
        neighbour, before, backups = Worker(POLICY), skipped(), skipped("backup_mode")
        tries, stored, lost = race_until(lambda: skipped() > before, 2,
                                         tree / "no/closed/dir/file")
        assert neighbour.close() == 0
        # Now and then a call misses the backup too, which is the next test's case.
        if not (losses(neighbour) and skipped("backup_mode") > backups):
            break
    assert lost > 0 and stored + lost == tries
    assert losses(neighbour) == []


@pytest.mark.any_kernel
@pytest.mark.needs_lsm
def test_a_call_that_misses_the_backup_too_is_a_loss_of_each_sandbox(tree):
    neighbour = Worker(POLICY)
    tries, stored, lost = race_until(lambda: losses(neighbour), 16, tree / "no/closed/dir/file")
    assert stored < tries <= stored + lost
    assert neighbour.close() == 0
    assert {record["action"] for record in losses(neighbour)} == {"lost"}
    after = run({}, "true", flags=["--fail-on-deny"])
    assert after.returncode == 0, after.stderr


@pytest.mark.any_kernel
def test_exe_is_absolute_before_the_workload_starts(tree):
    done = run({}, tree / "no/closed/tool")
    assert {record["exe"] for record in events(done.name) if "exe" in record} == {BINARY}
