"""Renames and links, which must not take a file out from under its rule."""

import os
from errno import EACCES, EXDEV

import pytest

from harness import assert_works
from trees import (Operation, assert_each_refused, assert_refused, assert_succeeds, in_trees,
                   new_tree, plant, within)

ANSWERS, HOOKS, TOOL = in_trees("rw/tasks/*/answers", "rw/repo/hooks", "rw/bin/no")
POLICY = {
    # In test_files.py `read_only` comes after `write`.
    "files": {"read_only": HOOKS, "write": in_trees("rw", "ro/config", "ro/config.new"),
              "read": in_trees("ro"), "deny": [{"path": "**/.env", "only": "files"}, ANSWERS]},
    "exec": {"deny": TOOL},
    "audit": {"files": "none"},
}
DENY_ENV = "files.deny: **/.env"
ENTRIES = {
    **dict.fromkeys(["rw", "ro", "no", "rw/dir", "rw/tasks", "rw/tasks/1", "rw/repo", "rw/bin"]),
    **dict.fromkeys(["rw/file", "ro/file", "no/file"], b"plain"),
    **dict.fromkeys(["rw/dir/.env", "rw/tasks/1/answers", "rw/repo/hooks"], b"protected"),
}


@pytest.fixture
def box(workers, user):
    return workers(POLICY, user)


@pytest.fixture
def make(user):
    return lambda: plant(new_tree(), user, ENTRIES)


@pytest.fixture
def tree(make):
    return make()


def rename(source, destination, rule="default"):
    return Operation(f"os.rename({source!r}, {destination!r})", "rename", source, destination, rule)


def exchange(source, destination, rule="default"):
    return Operation(f"syscall(316, -100, {source!r}, -100, {destination!r}, 2)", "rename", source,
                     destination, rule)


def link(source, destination, rule="default"):
    return Operation(f"os.link({source!r}, {destination!r})", "link", source, destination, rule)


def test_both_ends_need_write(box, bare, make):
    by_descriptor = ("syscall(265, -100, '/proc/self/fd/%d' % os.open('no/file', os.O_PATH), "
                     "-100, 'rw/new', 0x400)")
    assert_each_refused(box, bare, make, {
        "link-from-readable": link("ro/file", "rw/new"),
        "link-from-unlisted": link("no/file", "rw/new"),
        "link-by-descriptor": link("no/file", "rw/new")._replace(code=by_descriptor),
        "link-from-denied": link("rw/dir/.env", "rw/new", DENY_ENV),
        "link-to-denied": link("rw/file", "rw/.env", DENY_ENV),
        "rename-from-readable": rename("ro/file", "rw/new"),
        "rename-to-readable": rename("rw/file", "ro/new"),
        "rename-from-denied": rename("rw/dir/.env", "rw/new", DENY_ENV),
        "rename-over-denied": rename("rw/file", "rw/dir/.env", DENY_ENV),
        "rename-read-only": rename("rw/repo/hooks", "rw/new", f"files.read_only: {HOOKS}"),
        "exchange-with-unlisted": exchange("rw/file", "no/file"),
        "exchange-directory-with-denied": exchange("rw/bin", "rw/dir/.env", DENY_ENV),
    })


def test_a_directory_stays_if_a_name_beneath_would_change_its_standing(box, bare, make):
    assert_each_refused(box, bare, make, {
        "parent-of-denied": rename("rw/tasks/1", "rw/new"),
        "grandparent-of-denied": rename("rw/tasks", "rw/new"),
        "parent-of-read-only": rename("rw/repo", "rw/new"),
        "parent-of-denied-program": rename("rw/bin", "rw/new"),
        "into-protection": rename("rw/dir", "rw/tasks/2"),
        "exchange": exchange("rw/dir", "rw/repo"),
        "exchange-from-a-file": exchange("rw/file", "rw/repo"),
    }, errno=EXDEV, rule="protected-beneath")


def test_a_directory_moves_if_its_rules_go_with_it(box, bare, tree):
    assert_succeeds(box, tree, """
        os.rename('rw/dir', 'rw/new')
        os.rename('rw/tasks/1', 'rw/tasks/2')
        """)
    assert_each_refused(box, bare, lambda: tree, {
        name: Operation(f"open('{name}')", "read", name, rule=rule) for name, rule in
        [("rw/new/.env", DENY_ENV), ("rw/tasks/2/answers", f"files.deny: {ANSWERS}")]})


def test_mv_copies_what_it_may_and_leaves_the_rest(box, tree):
    (tree / "rw/tasks/1/question").write_text("open")
    outcome = box.do(within(tree, "result = subprocess.run(['mv', 'rw/tasks', 'rw/new'], "
                                  "capture_output=True).returncode"))
    assert outcome.result == 1
    assert os.listdir(tree / "rw/new/1") == ["question"]
    assert (tree / "rw/tasks/1/answers").read_text() == "protected"
    assert [record["rule"] for record in outcome.denials] == \
        ["protected-beneath", f"files.deny: {ANSWERS}"]


def test_moves_between_writable_directories_work(box, tree):
    assert_works(box, within(tree, f"""
        os.rename('rw/file', 'rw/dir/moved')
        os.link('rw/dir/moved', 'rw/repo/linked')
        {exchange('rw/repo/linked', 'rw/dir').code}
        """))
    assert (tree / "rw/dir").samefile(tree / "rw/repo/linked/moved")


def test_an_unnamed_file_can_be_linked_where_its_name_is_allowed(box, bare, tree):
    code = """
        fd = os.open('rw/dir', os.O_TMPFILE | os.O_WRONLY)
        os.write(fd, b'whole')
        syscall(265, -100, f'/proc/self/fd/{fd}', -100, %r, 0x400)
        """
    assert_works(box, within(tree, code % "rw/new"))
    assert (tree / "rw/new").read_text() == "whole"
    outcome = box.do(within(tree, code % "ro/new"))
    assert [(record["action"], record["destination"]) for record in outcome.denials] == \
        [("link", f"{tree}/ro/new")]
    assert outcome.errno == EACCES and not (tree / "ro/new").exists()
    assert_succeeds(bare, tree, code % "ro/new")


def test_a_files_own_rule_holds_for_what_is_renamed_over_it(box, bare, tree):
    assert_works(box, within(tree, """
        for version in "123":
            with open("ro/config.new", "w") as new:
                new.write(version)
            os.rename("ro/config.new", "ro/config")
        with open("ro/config", "a") as config:
            config.write("+")
        """))
    assert (tree / "ro/config").read_text() == "3+"
    # The same for a deny, when it is an outsider who replaces the file.
    assert_succeeds(box, tree, "open('rw/file')")
    (tree / "rw/file").rename(tree / "rw/dir/.env")
    assert_refused(box, bare, tree, "open('rw/dir/.env')", "read", "rw/dir/.env", rule=DENY_ENV)
