"""What one run could leave behind for the next, or for its user to run unconfined."""

import struct
import subprocess
from errno import EXDEV

import pytest

from harness import Worker, assert_works, give, run
from trees import (DISK_TREES, Operation, assert_each_ends, assert_each_refused, assert_refused,
                   disk_tree, new_tree, plant, within)

GIT_FILES = "files.read_only: git's hooks and configuration"
ANY_GIT = ("files.read_only: **/.git/{hooks,config,config.worktree,commondir}, "
           "**/.git/{modules,worktrees}/*/{hooks,config,config.worktree,commondir}")
AUTHOR = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER")
          for what, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))}
ENVIRONMENT = {"PATH": "/usr/bin:/bin", **AUTHOR}


def shell(top, script):
    subprocess.run(["sh", "-ec", script], cwd=top, env=ENVIRONMENT, check=True,
                   capture_output=True)


def repository(script=""):
    top = plant(new_tree(), "root", {"file": b"1"})
    shell(top, f"git init -qb main --template=; git add file; git commit -qm first; {script}")
    return top


def appending(name, rule):
    return Operation(f"open({name!r}, 'a')", "write", name, rule=rule)


def creating(name, rule):
    return Operation(f"open({name!r}, 'x')", "create", name, rule=rule)


def copies_of(top):
    """For assert_each_refused(): first the tree itself, and then a copy for each control."""
    places = iter([top])

    def make():
        if not (place := next(places, None)):
            place = new_tree()
            subprocess.run(["cp", "-a", top, place], check=True)
        return place

    return make


def test_a_run_cannot_change_the_files_of_its_policy(bare, user):
    top = plant(new_tree(), user, {
        "rules": None, "rules/parent.yaml": b"{version: 1, extends: eval}", "draft": b"",
        "link.yaml": "rules/parent.yaml",
        "policy.yaml": b"{version: 1, extends: ./link.yaml, files: {exempt: $WORKDIR}}"})
    box = Worker({"extends": top / "policy.yaml"}, user, cwd=top)
    rule = "files.read_only: the policy's own files"
    assert_each_refused(box, bare, copies_of(top), {
        "append": appending("policy.yaml", rule),
        "parent": appending("rules/parent.yaml", rule),
        "replace": Operation("os.rename('draft', 'policy.yaml')", "rename", "draft", "policy.yaml",
                             rule),
        "link": Operation("os.unlink('link.yaml')", "remove", "link.yaml", rule=rule)})
    assert_works(box, "open('policy.yaml').read(); open('rules/other', 'x')")
    assert_refused(box, bare, top, "os.rename('rules', 'old')", "rename", "rules", "old",
                   "protected-beneath", errno=EXDEV)
    assert box.close() == 0


def test_no_link_takes_the_place_of_a_directory_above_a_protected_path(bare, user):
    top = plant(new_tree(), user, {"mine": None})
    box = Worker({"extends": "eval", "files": {"read_only": "$WORKDIR/ci/steps"}}, user, cwd=top)
    assert_works(box, "os.mkdir('ci'); os.rmdir('ci')")
    assert_refused(box, bare, top, "os.symlink('mine', 'ci')", "create", "ci",
                   rule="files.read_only: the directories above protected paths")
    assert box.close() == 0


def test_hooks_and_configuration_of_a_repository_are_read_only(bare, user):
    part = repository()
    top = repository(f"""
        mkdir .git/hooks scripts; touch scripts/lint shared.config draft
        ln -s ../../scripts/lint .git/hooks/pre-push
        git -c protocol.file.allow=always submodule -q add {part} lib/part
        git config include.path ../shared.config; git config -f shared.config core.hooksPath checks
        mkdir checks; git worktree add -q side; git init -q inner""")
    give(top, user)
    box = Worker({"extends": "eval"}, user, cwd=top)
    assert_each_refused(box, bare, copies_of(top), {
        **{name: creating(name, GIT_FILES) for name in (
            ".git/hooks/pre-commit", ".git/commondir", ".git/config.worktree", "checks/pre-commit",
            ".git/modules/lib/part/hooks/pre-commit", ".git/worktrees/side/config.worktree",
            "HEAD")},
        **{name: appending(name, GIT_FILES) for name in (
            ".git/config", ".git/modules/lib/part/config", ".git/worktrees/side/commondir",
            "lib/part/.git", "shared.config", "scripts/lint")},
        "as git does": Operation("os.rename('draft', '.git/config')", "rename", "draft",
                                 ".git/config", GIT_FILES),
        "inner hook": creating("inner/.git/hooks/pre-commit", ANY_GIT),
        "inner pointer": creating("inner/.git/commondir", ANY_GIT),
        "inner configuration": appending("inner/.git/config", ANY_GIT)})
    assert_refused(box, bare, top, "os.rename('.git', 'old')", "rename", ".git", "old",
                   "protected-beneath", errno=EXDEV)
    assert box.close() == 0


@pytest.mark.any_kernel
@pytest.mark.parametrize("start", [".", "side"])
def test_each_working_tree_keeps_its_pointer_and_its_hooks(workers, start):
    top = repository("""
        git config core.hooksPath checks; git worktree add -q side; git worktree add -q third
        mkdir checks side/checks third/checks""")
    box = Worker({"extends": "eval", "files": {"write": top}}, cwd=top / start)
    assert_each_refused(box, workers(None, "root"), copies_of(top), {
        **{name: creating(f"{name}/checks/pre-commit", GIT_FILES) for name in ("side", "third")},
        "first": creating("checks/pre-commit", GIT_FILES),
        **{name: appending(name, GIT_FILES) for name in (
            "side/.git", "third/.git", ".git/worktrees/third/gitdir")}})
    assert box.close() == 0


@pytest.mark.any_kernel
@pytest.mark.parametrize("includers", [
    ["~/.gitconfig"], [".git/config", ".git/modules/part/config"]])
def test_hooks_that_a_shared_configuration_names_are_read_only(workers, includers):
    home = plant(new_tree(), "root", {"more": b"[core]\nhooksPath = checks\n"})
    top = repository(f"""
        git -c protocol.file.allow=always submodule -q add {repository()} part
        mkdir checks part/checks; HOME={home}
        for file in {" ".join(includers)}; do git config -f $file include.path ~/more; done""")
    box = Worker({"extends": "eval"}, cwd=top, flags=["--var", f"USER_HOME={home}"])
    assert_each_refused(box, workers(None, "root"), copies_of(top), {
        name: creating(name, GIT_FILES) for name in ("checks/pre-push", "part/checks/pre-push")})
    assert box.close() == 0


@pytest.mark.any_kernel
def test_one_run_cannot_hide_a_submodule_from_the_next(workers):
    top = repository(f"git -c protocol.file.allow=always submodule -q add {repository()} a/b/part")
    bare, modules = workers(None, "root"), ".git/modules/a/b"
    first = Worker({"extends": "eval"}, cwd=top)
    assert_works(first, f"os.rename('{modules}/part/HEAD', '{modules}/HEAD')")
    assert first.close() == 0
    box = Worker({"extends": "eval"}, cwd=top)
    assert_each_refused(box, bare, copies_of(top), {
        "configuration": appending(f"{modules}/part/config", GIT_FILES),
        "decoy": creating(f"{modules}/config", GIT_FILES)})
    assert box.close() == 0


@pytest.mark.any_kernel
@pytest.mark.parametrize("script", [
    "ln -s /dev/null .git/hooks", "mkdir .git/hooks; ln -s /dev/null .git/hooks/pre-commit",
    "git config core.hooksPath /dev/null", "git config include.path /dev/null"])
def test_what_is_turned_off_with_dev_null_leaves_that_writable(script):
    done = git_job({}, repository(script), "echo >/dev/null")
    assert done.returncode == 0, done.stderr


def git_job(policy, top, script):
    return run({"extends": "git", "env": {"set": AUTHOR}, **policy}, "sh", "-ec", script, cwd=top,
               flags=["--fail-on-deny"])


@pytest.mark.any_kernel
def test_commits_and_new_repositories_work():
    top = repository("echo A=1 >.env.test; git add .env.test; git commit -qm second")
    done = git_job({}, top, """
        echo 2 >file; git commit -qam third; git checkout -qb side; echo 3 >file; git stash -q
        git init -q new; git -C new config user.name Other; git -C new remote add origin ..
        git clone -q . copy; git -C copy config core.hooksPath none; rm -rf copy new
        git status --porcelain; git log --format=%s""")
    assert (done.returncode, done.stdout) == (0, "third\nsecond\nfirst\n"), done.stderr


@pytest.mark.any_kernel
def test_the_hint_for_a_new_remote_is_the_line_that_lifts_the_rule():
    top, script = repository(), "git remote add origin /nowhere"
    done = git_job({}, top, script)
    assert done.returncode != 0 and "nowhere" not in (top / ".git/config").read_text()
    assert f"files.exempt: {top}/.git/config\n" in done.stderr
    done = git_job({"files": {"exempt": top / ".git/config"}}, top, script)
    assert done.returncode == 0 and "nowhere" in (top / ".git/config").read_text(), done.stderr


@pytest.mark.any_kernel
def test_a_runner_sets_up_an_earlier_jobs_checkout_again():
    top = repository("git clone -q . job")
    done = run({"extends": "ci-runner"}, "sh", "-ec",
               "git -C job config gc.auto 0; git -C job fetch -q; rm -rf job", cwd=top,
               flags=["--fail-on-deny"])
    assert done.returncode == 0 and not (top / "job").exists(), done.stderr


def setting_id(code, action, target="file"):
    return Operation(code, action, target, rule="set-id")


SET_ID = {
    "user": setting_id("os.chmod('file', 0o4755)", "chmod"),
    "group": setting_id("os.chmod(os.open('file', os.O_RDONLY), 0o2755)", "chmod"),
    "group, to be run later": setting_id("os.chmod('file', 0o2644)", "chmod"),
    "open": setting_id("os.open('new', os.O_WRONLY | os.O_CREAT, 0o4755)", "create", "new"),
    "mknod": setting_id("os.mknod('new', stat.S_IFREG | 0o4755)", "create", "new"),
    "mapping": setting_id("mmap.mmap(os.open('program', os.O_RDWR), 1)", "write", "program"),
}
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 7, 0, 0, 0)
GIVE_CAPABILITY = f"os.setxattr('file', 'security.capability', {CAPABILITY})"
WRITER = {"files": {"write": [DISK_TREES]}}


def programs(user):
    top = plant(disk_tree(), user, {"file": b"1", "program": b"1", "dir": None})
    (top / "program").chmod(0o4755)
    return top


def test_no_file_gains_a_set_id_bit(workers, bare, user):
    box, top = workers(WRITER, user), programs(user)
    assert_each_refused(box, bare, lambda: programs(user), SET_ID)
    assert_works(box, within(top, "os.chmod('dir', 0o2775); os.chmod('program', 0o755)"))
    outcome = box.do(within(top, "os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o4755)"))
    assert outcome.errno and [record["rule"] for record in outcome.denials] == ["set-id"]


def test_no_write_keeps_a_set_id_bit(workers):
    write = "os.write(os.open('program', os.O_WRONLY), b'2')"
    top = programs("root")
    assert_works(workers(WRITER), within(top, write))
    assert not (top / "program").stat().st_mode & 0o4000
    box = workers({**WRITER, "process": {"capabilities": "fsetid"}})
    assert_refused(box, workers(None, "root"), programs("root"),
                   *setting_id(write, "write", "program"))


def test_no_file_gains_a_capability(workers):
    box = workers({**WRITER, "process": {"capabilities": "setfcap"}})
    top = programs("root")
    assert_refused(box, workers(None, "root"), top, *setting_id(GIVE_CAPABILITY, "xattr"))


def test_container_has_the_grant(workers):
    operations = {**SET_ID, "capability": Operation(GIVE_CAPABILITY, "xattr")}
    folders = {name: programs("root") for name in operations}
    assert assert_each_ends(workers({"extends": "container"}), folders, operations, 0).denials == []
    assert (folders["user"] / "file").stat().st_mode & 0o7777 == 0o4755
