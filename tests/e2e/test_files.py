"""Opening, listing, making, removing and changing files."""

import os
import pwd
from errno import EACCES, ENOSYS, ENOTTY

import pytest

from harness import ARM, assert_denied, assert_works, matches, snapshot
from trees import (CHANGES, DISK_TREES, PROGRAMS, READS, Operation, assert_each_ends,
                   assert_each_logged, assert_each_refused, assert_refused, assert_succeeds,
                   by_program, disk_tree, furnish, furnish_each, in_trees, install_programs, plant,
                   within)

LATER, ENV = in_trees("rw/later/secret")[0], "**/.env"
KEPT = in_trees("rw/kept")[0]
POLICY = {
    "files": {
        "write": in_trees("rw", "rw/kept/deeper") + in_trees("rw", top=DISK_TREES),
        "read": in_trees("ro") + in_trees("ro", top=DISK_TREES),
        "list": in_trees("rw2"),
        "read_only": [KEPT, *in_trees("no")],
        "deny": [LATER, {"path": ENV, "except": in_trees("rw/fixtures")}],
    },
    "exec": {"allow": PROGRAMS},
    "audit": {"files": "none"},
}


@pytest.fixture
def box(workers, user):
    install_programs()
    return workers(POLICY, user)


def assert_need_a_rule(box, bare, operations, denied_in, allowed_in, **keys):
    assert_each_refused(box, bare, lambda: furnish(disk_tree() / denied_in, box.user), operations,
                        type="file", **keys)
    folders = furnish_each(disk_tree() / allowed_in, operations, box.user)
    return assert_each_ends(box, folders, operations, 0)


def test_reading_needs_a_rule(box, bare):
    assert assert_need_a_rule(box, bare, READS, "no", "ro").denials == []


def test_changes_need_write(box, bare):
    assert assert_need_a_rule(box, bare, CHANGES, "ro", "rw").denials == []


def test_audit_mode_records_the_same_denials_and_denies_nothing(workers, user):
    top = disk_tree()
    folders = {**furnish_each(top / "no", READS, user), **furnish_each(top / "ro", CHANGES, user)}
    operations = {**READS, **CHANGES}
    outcome = assert_each_ends(workers({**POLICY, "mode": "audit"}, user), folders, operations, 0)
    assert_each_logged(outcome.denials, folders, operations, verdict="would-deny")


def test_calls_of_newer_kernels_need_write(box, bare, user):
    calls = {
        "fchmodat2": Operation("syscall(452, -100, 'file', 0o600, 0)", "chmod"),
        "setxattrat": Operation("syscall(463, -100, 'file', 0, 'user.a', bytes(16), 16)", "xattr"),
        "file_setattr": Operation("syscall(469, -100, 'file', struct.pack('Q16x', 0x80), 24, 0)",
                                  "flags"),
    }
    count = {"6.1": 0, "6.12": 1}.get(".".join(os.uname().release.split(".")[:2]), len(calls))
    known, missing = dict([*calls.items()][:count]), dict([*calls.items()][count:])
    assert_need_a_rule(box, bare, known, "ro", "rw")
    assert_each_ends(bare, dict.fromkeys(missing, "/"), missing, ENOSYS)


def test_opening_a_file_that_exists_is_no_creation(workers, user):
    box = workers({**POLICY, "audit": {"files": "all"}}, user)
    top = disk_tree()
    for part in "ro", "rw":
        plant(top / part, user, {"file": b"1"})
    # The kernel asks about a creation only for a name that it has not cached.
    os.sync()
    with open("/proc/sys/vm/drop_caches", "w") as caches:
        caches.write("2")
    outcome = assert_works(box, within(top, """
        for name in "ro/file", "rw/file", "rw/new":
            os.open(name, os.O_RDONLY | os.O_CREAT)
        """))
    assert [(record["action"], record["target"]) for record in outcome.events
            if record.get("target", "").startswith(str(top))] == \
        [("read", f"{top}/ro/file"), ("read", f"{top}/rw/file"), ("create", f"{top}/rw/new")]


def test_unnamed_file_needs_write(box, bare, tree):
    code = within(tree, "os.open('ro', os.O_TMPFILE | os.O_WRONLY)")
    outcome = assert_denied(box, bare, code, EACCES, {"action": "create"}, tree)
    assert outcome.denials[0]["target"].startswith(f"{tree}/ro/#")


def test_subvolume_calls_are_refused_even_with_write(box, bare, tree):
    code = within(tree, "fcntl.ioctl(os.open('rw', os.O_RDONLY), 0x50009417, bytearray(4096))")
    outcome = box.do(code)
    assert outcome.errno == EACCES
    assert [(record["target"], record["rule"]) for record in outcome.denials] == \
        [(f"{tree}/rw", "cannot-judge")]
    # Without a policy the call reaches the filesystem, which here has no subvolumes.
    assert bare.do(code).errno == ENOTTY


def test_every_way_to_a_file_is_judged_by_where_it_leads(box, bare, tree, user):
    plant(tree, user, {"rw/link": "../no/file", "rw/dangling": "../ro/new"})
    reads = {
        "symlink": "open('rw/link')",
        "dot-dot": "open('rw/dir/../../no/file')",
        "directory-descriptor": "os.open('file', os.O_RDONLY, dir_fd=os.open('no', os.O_PATH))",
        "proc-root": "open(f'/proc/self/root{os.getcwd()}/no/file')",
        "proc-cwd": "open('/proc/self/cwd/no/file')",
        "O_PATH": "open('/proc/self/fd/%d' % os.open('no/file', os.O_PATH))",
    }
    assert_each_refused(box, bare, lambda: tree, {
        **{name: Operation(code, "read", "no/file") for name, code in reads.items()},
        "dangling": Operation("open('rw/dangling', 'w')", "create", "ro/new"),
        "for-more": Operation("open('/proc/self/fd/%d' % os.open('ro/file', os.O_RDONLY), 'a')",
                              "write", "ro/file"),
    })


def test_an_unlinked_file_is_judged_by_its_last_path(box, tree):
    code = """
        held = [os.open(f"{part}/file", os.O_PATH) for part in ("ro", "no")]
        os.mkdir("rw/holding")
        while os.path.exists("no/file"):
            time.sleep(0.01)
        result = open(f"/proc/self/fd/{held[0]}").read()
        open(f"/proc/self/fd/{held[1]}")
        """
    remover = os.posix_spawnp("sh", ["sh", "-c", f"cd {tree}; until [ -e rw/holding ]; do "
                                     "sleep 0.05; done; rm ro/file no/file"], os.environ)
    outcome = box.do(within(tree, code))
    assert os.waitpid(remover, 0)[1] == 0
    assert (outcome.errno, outcome.result) == (EACCES, "ro")
    assert [record["target"] for record in outcome.denials] == [f"{tree}/no/file"]


def names_beneath(top, size=None, depth=None):
    """Those that make a path of `size` bytes, or of `depth` names."""
    if depth:
        return ["d"] * (depth - len(top.parts)) + ["f"]
    whole, rest = divmod(size - len(str(top)) - 2, 201)
    return ["d" * 200] * whole + ["f" * (rest + 1)]


def descend(names, code):
    """One step at a time, since no system call takes a path that is past the limit."""
    return f"""
for name in {names[:-1]}:
    os.makedirs(name, exist_ok=True)
    os.chdir(name)
name = {names[-1]!r}
{code}"""


def test_long_and_deep_paths(box, bare, tree):
    shapes = {size: names_beneath(tree / "no", size=size) for size in (255, 256, 1024, 4095)}
    assert [len(str(tree.joinpath("no", *names))) for names in shapes.values()] == [*shapes]
    shapes.update({depth: names_beneath(tree / "no", depth=depth) for depth in (21, 64)})

    def table(code, action):
        return {str(shape): Operation(descend(names, code), action, "/".join(names))
                for shape, names in shapes.items()}

    making = table("open(name, 'x')", "create")
    assert_each_ends(box, dict.fromkeys(making, tree / "rw"), making, 0)
    assert_each_ends(bare, dict.fromkeys(making, tree / "no"), making, 0)
    assert_each_refused(box, bare, lambda: tree / "no", table("open(name)", "read"))


def test_a_path_past_the_limit_is_denied_with_that_reason(box, bare, tree):
    names = names_beneath(tree / "rw", size=4096)

    def step(code):
        return within(tree / "rw", descend(names, code))

    assert bare.do(step("open(name, 'x').write('deep')")).errno == 0
    outcome = assert_denied(box, bare, step("open(name, 'w')"), EACCES, {"rule": "path-too-long"},
                            lambda: bare.do(step("result = open(name).read()")).result)
    tail = outcome.denials[0]["target"]
    assert not tail.startswith("/") and tail.endswith("/".join(names))


def test_rules_hold_for_names_that_are_made_later(box, bare, tree, user):
    plant(tree, user, {"rw/dir/.env": b"", "rw/fixtures": None, "rw/fixtures/.env": b""})
    assert_succeeds(box, tree, """
        os.mkdir('rw/later')
        for name in 'later/secrets', 'dir/.envy', 'fixtures/.env':
            open(f'rw/{name}', 'w')
        """)
    assert_each_refused(box, bare, lambda: tree, {
        "create": Operation("open('rw/later/secret', 'x')", "create", "rw/later/secret",
                            rule=f"files.deny: {LATER}"),
        "any-depth": Operation("open('rw/dir/.env')", "read", "rw/dir/.env",
                               rule=f"files.deny: {ENV}"),
    })


def test_read_only_beats_write_whichever_is_deeper_and_grants_nothing(box, bare, tree, user):
    plant(tree, user, {"rw/kept": None, "rw/kept/file": b"", "rw/kept/deeper": None})
    assert_succeeds(box, tree, "open('rw/kept/file')")
    rule = f"files.read_only: {KEPT}"
    assert_each_refused(box, bare, lambda: tree, {
        "inside": Operation("open('rw/kept/file', 'w')", "write", "rw/kept/file", rule=rule),
        "around": Operation("os.rmdir('rw/kept/deeper')", "remove", "rw/kept/deeper", rule=rule),
        "alone": Operation("open('no/file')", "read", "no/file"),
    })


def test_a_rule_covers_no_longer_name_and_list_covers_nothing_beneath(box, bare, tree):
    assert assert_succeeds(box, tree, "result = len(os.listdir('rw2'))").result == 2
    assert_each_refused(box, bare, lambda: tree, {
        "write": Operation("open('rw2/file', 'w')", "write", "rw2/file"),
        "read": Operation("open('rw2/file')", "read", "rw2/file"),
        "list": Operation("os.listdir('rw2/dir')", "list", "rw2/dir"),
    })


def test_looking_at_a_file_is_not_governed(box, tree):
    assert_works(box, within(tree, "os.stat('no/dir/file'); os.listxattr('no'); os.chdir('no')"))


def test_a_refusal_by_the_files_mode_is_no_denial(box, tree):
    (tree / "rw/file").chmod(0)
    before = snapshot(tree)
    outcome = box.do(within(tree, "open('rw/file', 'w')"))
    assert (outcome.errno, outcome.denials, snapshot(tree)) == (EACCES, [], before)
    assert not [record for record in outcome.events if record["type"] == "file"]


def test_a_denial_says_who_did_it(box, bare, tree, user):
    outcome = assert_refused(box, bare, tree, "open('no/file')", "read", "no/file")
    assert matches(outcome.denials[0], {
        "pid": outcome.pid, "ppid": box.pid, "uid": pwd.getpwnam(user).pw_uid,
        "exe": os.path.realpath("/usr/bin/python3"), "sandbox": box.name})


def assert_same_through(box, bare, program, arguments, denied_in="no"):
    """`arguments` has the program's for some of the names in READS and CHANGES."""
    known = {**READS, **CHANGES}
    operations = {name: known[name]._replace(code=by_program(program, *words.split()))
                  for name, words in arguments.items()}
    assert_need_a_rule(box, bare, operations, denied_in, "rw", exe=f"{PROGRAMS}/{program}")


@pytest.mark.parametrize("how, names", [
    ("inline", ["read"]),
    ("worker", ["read", "write", "create", "mkdir", "unlink", "rename", "link", "setxattr"]),
    ("polling", ["read", "setxattr"]),
], ids=["inline", "worker", "polling"])
def test_io_uring_gets_the_same_verdicts(workers, bare, user, how, names):
    install_programs()
    box = workers({**POLICY, "process": {"allow": "io_uring"}}, user)
    assert_same_through(box, bare, "file_uring", {name: f"{how} {name}" for name in names})


def test_a_32_bit_program_gets_the_same_verdicts(box, bare):
    assert_same_through(box, bare, "file_call32", {"read": "5 file 0"})
    assert_same_through(box, bare, "file_call32", {
        "create": "8 new 420", "rename": "38 file new",
        "truncate": "193 file 0 0", "chown": "182 file 65535 65535",
        "utimes": f"{269 if ARM else 30} file 0",
        "FS_IOC_SETFLAGS": f"54 <file {0x40046602} &{0x80040}"}, "ro")


@pytest.mark.parametrize("user", ["nobody"])
def test_credentials_kept_by_io_uring_do_not_pass_for_the_kernels(workers, bare, user):
    install_programs()
    box = workers({**POLICY, "process": {"allow": ["user-namespaces", "io_uring"]}}, user)
    assert_refused(box, bare, furnish(disk_tree() / "ro", user),
                   by_program("file_uring", "earlier", "setxattr"), "xattr")
