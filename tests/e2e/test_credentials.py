"""What `no-credentials` denies, what it leaves to honest work, and how a child lifts it."""

from errno import EXDEV
from pathlib import Path

import pytest

from attached import Attachable, remove_cgroup
from harness import TREES, Worker, assert_works, run, serial
from trees import (DISK_TREES, Operation, assert_each_refused, assert_refused, disk_trees_shared,
                   mount_overlay, new_tree, plant, unmount, within)

POLICY = {"extends": ["base", "no-credentials"], "files": {"write": [TREES, DISK_TREES]}}
NAMES = {".env": "**/.env", ".env.local": "**/.env.*", ".envrc": "**/.envrc",
         "prod.env": "**/*.env"}
ENV = "files.deny: **/.env"
HIDDEN = "files.deny: **/.{ssh,gnupg,aws,azure}"


@pytest.fixture(scope="module", autouse=True)
def shared_mounts():
    TREES.mkdir(exist_ok=True)
    with disk_trees_shared():
        yield


@pytest.fixture
def box(workers, user):
    return workers(POLICY, user)


@pytest.fixture(params=["memory", "disk", "overlay"])
def folder(request, user):
    top = new_tree(TREES if request.param == "memory" else DISK_TREES)
    if request.param == "overlay":
        mount_overlay(new_tree(DISK_TREES), top)
        request.addfinalizer(lambda: unmount(top))
    return plant(top, user, {})


def reading(name, target=None, rule=ENV):
    return Operation(f"open({name!r})", "read", target or name, rule=rule)


def test_each_kind_of_environment_file_is_denied(box, bare, user):
    top = plant(new_tree(), user, dict.fromkeys(NAMES, b"secret"))
    assert_each_refused(box, bare, lambda: top, {
        name: reading(name, rule=f"files.deny: {rule}") for name, rule in NAMES.items()})


def test_harmless_names_are_read(box, user):
    names = [".env.example", ".env.test", "example.env"]
    top = plant(new_tree(), user, dict.fromkeys(names, b"public"))
    outcome = assert_works(box, within(top, "result = [open(name).read() for name in names]"),
                           names=names)
    assert outcome.result == ["public"] * len(names)


def test_what_the_sandbox_made_is_no_credential(box, folder):
    outcome = assert_works(box, within(folder, """
        os.mkdir(".ssh")
        for name in ".env", "id_rsa", ".ssh/known_hosts", "draft":
            with open(name, "w") as file:
                file.write(name)
        os.chmod("id_rsa", 0o600)
        os.rename("draft", ".envrc")
        os.symlink("id_rsa", ".env.local")
        result = [open(name).read()
                  for name in (".env", ".ssh/known_hosts", ".envrc", ".env.local")]
        result += os.listdir(".ssh")
        for name in ".env", "id_rsa", ".ssh/known_hosts", ".envrc", ".env.local":
            os.unlink(name)
        os.rmdir(".ssh")
        """))
    assert outcome.result == [".env", ".ssh/known_hosts", "draft", "id_rsa", "known_hosts"]
    assert any(record.get("made") for record in outcome.events)


def test_no_operation_makes_a_credential_the_sandboxs_own(box, bare, user, folder):
    def make():
        return plant(folder / str(next(serial)), user,
                     {".env": b"secret", "draft": b"", ".ssh": None, "empty.env": b""})

    assert_each_refused(box, bare, make, {
        "O_CREAT": Operation("os.open('.env', os.O_RDONLY | os.O_CREAT)", "read", ".env", rule=ENV),
        "empty": Operation("os.open('empty.env', os.O_RDWR | os.O_CREAT)", "write", "empty.env",
                           rule="files.deny: **/*.env"),
        "overwrite": Operation("open('.env', 'w')", "write", ".env", rule=ENV),
        "remove": Operation("os.unlink('.env')", "remove", ".env", rule=ENV),
        "replace": Operation("os.rename('draft', '.env')", "rename", "draft", ".env", ENV),
        "rename": Operation("os.rename('.env', 'new')", "rename", ".env", "new", ENV),
        "link": Operation("os.link('.env', 'id_rsa')", "link", ".env", "id_rsa", ENV),
        "plant": Operation("open('.ssh/authorized_keys', 'x')", "create", ".ssh/authorized_keys",
                           rule=HIDDEN),
    })


def test_no_credential_moves_to_a_place_that_is_excepted(box, bare, user):
    top = plant(new_tree(), user, {"app": None, "app/.env": b"secret"})
    assert_refused(box, bare, top, "os.rename('app', '.env.example')", "rename", "app",
                   ".env.example", "protected-beneath", errno=EXDEV)


@pytest.mark.parametrize("change", ["write", "replace", "make anew"])
def test_what_an_outsider_puts_in_its_place_is_a_credential_again(box, bare, folder, change):
    assert_works(box, within(folder, "open('.env', 'x').close(); open('.env').close()"))
    if change == "make anew":
        (folder / ".env").unlink()
    (folder / ("new" if change == "replace" else ".env")).write_text("secret")
    if change == "replace":
        (folder / "new").rename(folder / ".env")
    assert_refused(box, bare, folder, *reading(".env"))


def test_what_another_sandbox_made_is_a_credential(workers, box, bare, user):
    top = plant(new_tree(), user, {})
    assert_works(workers({**POLICY, "name": "other"}, user), within(top, "open('.env', 'x')"))
    assert_refused(box, bare, top, *reading(".env"))


def test_a_users_own_deny_covers_what_the_sandbox_would_make(workers, bare, user):
    box = workers({**POLICY, "files": {**POLICY["files"], "deny": "**/.env"}}, user)
    assert_refused(box, bare, plant(new_tree(), user, {}), "open('.env', 'x')", "create", ".env",
                   rule=ENV)


@pytest.mark.any_kernel
def test_honest_work_with_environment_files_is_not_flagged():
    top = plant(new_tree(), "root", {".env.example": b"A=1\n"})
    done = run({"extends": "eval"}, "sh", "-ec",
               "cp .env.example .env; echo B=2 >>.env; sed -i s/1/3/ .env; cat .env; "
               "cd /tmp; echo C=4 >.env; cat .env; ssh-keygen -qN '' -t ed25519 -f id_ed25519",
               cwd=top, flags=["--fail-on-deny"])
    assert (done.returncode, done.stdout) == (0, "A=3\nB=2\nC=4\n"), done.stderr


def test_a_credentials_name_at_the_top_covers_what_it_leads_to(bare, user):
    top = new_tree()
    work = plant(top / "work", user, {
        "config": None, "config/dev": b"secret", "config/other": b"public", ".env": "config/dev",
        "cloud": None, "cloud/keys": b"secret", "dotfiles": None, "dotfiles/key": b"secret"})
    home = plant(top / "home", user, {".aws": f"{work}/cloud", ".ssh": None,
                                      ".ssh/work": f"{work}/dotfiles/key"})
    box = Worker({"extends": "eval"}, user, cwd=work, flags=["--var", f"USER_HOME={home}"])
    assert_each_refused(box, bare, lambda: work, {
        "link": reading(".env", "config/dev"), "target": reading("config/dev"),
        "directory": reading("cloud/keys", rule=HIDDEN),
        "file in a directory": reading("dotfiles/key", rule=HIDDEN)})
    assert assert_works(box, "result = open('config/other').read()").result == "public"
    assert box.close() == 0


@pytest.mark.any_kernel
def test_a_link_is_covered_where_the_work_lies_beneath_usr(workers):
    top = plant(new_tree(Path("/usr/src")), "root", {
        "dev": b"secret", ".env": "dev", ".envrc": "/usr/bin/true"})
    box = Worker({"extends": "eval"}, cwd=top, flags=["--var", f"WORKDIR={top}"])
    assert_refused(box, workers(None, "root"), top, *reading(".env", "dev"))
    assert_works(box, "open('/usr/bin/true').close()")
    assert box.close() == 0


@pytest.mark.any_kernel
def test_a_mount_that_the_policy_does_not_open_has_no_say_in_case(request):
    empty, top = new_tree(DISK_TREES), plant(new_tree(), "root", {"PROD.ENV": b"public"})
    mount_overlay(new_tree(DISK_TREES), empty)
    request.addfinalizer(lambda: unmount(empty))
    done = run({"extends": "eval"}, "cat", "PROD.ENV", cwd=top)
    assert (done.returncode, done.stdout) == (0, "public"), done.stderr


def test_exempt_lifts_an_inherited_rule_for_its_path_and_grants_nothing(bare, user):
    top = plant(new_tree(), user, {"work": None, "work/.env": b"wanted", "work/.envrc": b"secret",
                                   ".env": b"secret"})
    box = Worker({"extends": "eval", "files": {"exempt": ["$WORKDIR/.env", top / ".env"]}}, user,
                 cwd=top / "work")
    assert assert_works(box, "result = open('.env').read()").result == "wanted"
    assert_each_refused(box, bare, lambda: top, {
        "other": reading("work/.envrc", rule="files.deny: **/.envrc"),
        "outside": reading(".env", rule="default")})
    assert box.close() == 0


@pytest.mark.any_kernel
def test_a_runners_own_home_keeps_its_credentials_and_start_up_files(workers):
    top, bare = new_tree(), workers(None, "root")
    for name in "runner", "work":
        plant(top / name, "root", {})

    def make():
        return plant(top / "home", "root", {})

    plant(make(), "root", {".ssh": None, ".ssh/id_ed25519": b"secret", ".bashrc": b"",
                           ".git-credentials": b"secret"})
    job = Attachable()
    job.attach({"extends": "ci-runner"}, "--var", f"HOME={top}/home", "--var",
               f"RUNNER={top}/runner", "--var", f"WORKDIR={top}/work")
    start_up = "files.read_only: the home's start-up files"
    assert_each_refused(job, bare, make, {
        "key": reading(".ssh/id_ed25519", rule=HIDDEN),
        "password": reading(".git-credentials", rule="files.deny: "
                            "**/.{netrc,git-credentials,pypirc,pgpass,vault-token}"),
        "append": Operation("open('.bashrc', 'a')", "write", ".bashrc", rule=start_up),
        "plant": Operation("open('.profile', 'x')", "create", ".profile", rule=start_up)})
    assert_works(job, within(top / "home", "os.makedirs('.cache/pip'); open('.bashrc').read()"))
    assert job.close() == 0
    remove_cgroup(job.cgroup)
