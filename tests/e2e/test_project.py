"""Work in part of a repository, and with files from the user's home."""

import os
import subprocess
from errno import EACCES, EROFS

import pytest

from harness import Worker, assert_denied, give, run, snapshot, write_policy
from layers import as_user, in_layer, project, succeeds
from trees import new_tree

pytestmark = pytest.mark.any_kernel

GIT = "git -c user.name=t -c user.email=t@example.test"
COMMIT = f"git status --short; echo 1 >note; git add note; {GIT} commit -qm note; echo committed"


@pytest.fixture(scope="module")
def top():
    top = project(new_tree(), "root", {"main/pkg/f": b"", "main/settings": b"top\n"})
    subprocess.run(["sh", "-ec", f"""
        git init -q --template= lib; {GIT} -C lib commit -q --allow-empty -m 1
        cd main; git init -q --template=
        git -c protocol.file.allow=always submodule -q add ../lib sub
        git add .; {GIT} commit -qm 1; git worktree add -q ../topic; mkdir .git/hooks
        printf '#!/bin/sh\\necho hook' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
        cd ..; git clone -q --bare --template= lib p.git
        for tree in one two; do git -C p.git worktree add -q $tree; done
        """], cwd=top, check=True)
    give(top, "nobody")
    return top


def under(policy, directory, script, *flags):
    return run(policy, "sh", "-ec", script, cwd=directory, flags=["--user", "nobody", *flags])


@pytest.mark.parametrize("start, said", [("main/pkg", "hook\n"), ("topic", "hook\n"),
                                         ("main/sub", ""), ("p.git/one", "")])
def test_git_commits(top, start, said):
    done = under({"extends": "git"}, top / start, COMMIT)
    assert (done.returncode, done.stderr) == (0, said) and done.stdout.endswith("committed\n")


def test_eval_stays_narrow_and_points_to_git(top):
    done = under({"extends": "eval"}, top / "main/pkg", "cat ../settings")
    assert done.returncode == 1 and "add `-p git`" in done.stderr
    assert under({"extends": "git"}, top / "main/pkg", "cat ../settings").stdout == "top\n"


def test_a_tree_in_the_git_directory_is_not_opened_with_it(top):
    box, bare = Worker({"extends": "git"}, "nobody", cwd=top / "p.git/one"), Worker(None, "nobody")
    as_user("nobody", "git", "worktree", "add", "-q", "later", cwd=top / "p.git")
    for other in top / "p.git/two", top / "p.git/later":
        assert_denied(box, bare, "os.mkdir(path)", EACCES, {"target": other / "new"}, other,
                      path=other / "new")
    assert box.close() == bare.close() == 0
    done = under({"extends": "git"}, top / "p.git/one", "git tag t; git gc -q; git tag -d t",
                 "--fail-on-deny")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("start", ["topic", "p.git/two"])
def test_no_commit_gets_past_a_layer(top, start):
    before = snapshot(top)
    done = in_layer(top / start, f"git log -1 --format=tformat:ok; {COMMIT}",
                    kind="discard", policy={"extends": "git"}, status=128)
    assert done.stdout.startswith("ok\n") and "Read-only file system" in done.stderr
    assert snapshot(top) == before


@pytest.mark.parametrize("start", ["main/pkg", "main/sub"])
def test_no_later_policy_gets_past_a_layer(top, start):
    box = Worker({"extends": "eval", "workspace": "discard"}, "nobody", cwd=top / start)
    succeeds("reload", box.name, "-p", write_policy({"extends": "git", "files": {"write": [top]}}))
    before = snapshot(top)
    for place in "main/.git", "main/.git/modules/sub":
        assert box.do("os.mkdir(path)", path=top / place / "new").errno == EROFS
    assert box.close() == 0 and snapshot(top) == before


def test_chosen_files_are_copied_into_the_home_with_the_users_rights():
    home = project(new_tree(), "nobody", {
        "dotfiles/rc": b"rc\n", ".config/tool/a": b"a\n", ".config/gh/hosts.yml": b"token",
        ".netrc": b"login\n", "private": b"private", "work/f": b""})
    (home / ".rc").symlink_to("dotfiles/rc")
    (home / ".config/tool/link").symlink_to(home / "private")
    (home / "work/planted").symlink_to(home / "private")
    (home / "roots").touch(0o600)
    before = snapshot(home)

    def copying(paths, script="echo started", **files):
        return under({"extends": "eval", "home": {"copy": paths}, "files": files}, home / "work",
                     script, "--var", f"USER_HOME={home}")

    done = copying([".rc", "$USER_HOME/.config", ".netrc"], exempt="$USER_HOME/.netrc", script="""
        cd; cat .rc .config/tool/a .netrc; echo >>.rc; ls .config; ! cat .config/tool/link""")
    assert (done.returncode, done.stdout) == (0, "rc\na\nlogin\ntool\n"), done.stderr
    assert f"leaves out {home}/.config/gh" in done.stderr and snapshot(home) == before
    for path, why in (("roots", os.strerror(13)), (".netrc", "files.exempt"),
                      ("work/planted", "replace the link"), ("missing", os.strerror(2))):
        done = copying([path])
        assert (done.returncode, done.stdout) == (125, "") and why in done.stderr, done.stderr
