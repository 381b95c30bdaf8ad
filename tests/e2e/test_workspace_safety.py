"""What diff must not show or hide, and what apply and discard must not lose."""

import os
import struct
import subprocess

import pytest

from harness import Worker, assert_works, bailiff, snapshot
from layers import as_user, changes, contents, cut_short, in_layer, kept, project, succeeds, texts
from trees import disk_tree

pytestmark = pytest.mark.any_kernel

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"


def acl(uid):
    """All rights for the owner and for `uid`, and none for the group."""
    entries = (1, 7, -1), (2, 7, uid), (4, 0, -1), (0x10, 7, -1), (0x20, 0, -1)
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def attributes(path):
    info = path.stat()
    return info.st_mode, info.st_gid, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_diff_shows_no_file_that_the_policy_denies():
    top = project(disk_tree(), "nobody", {"cfg/.env": b"secret\n", "a/.env": b"secret a\n",
                                          "b/.env": b"secret b\n", "a/plain": b"1\n"})
    name = in_layer(top, "mv cfg cfg2; mkdir cfg; : >cfg/.env; echo mine >.env; echo own >.env.b; "
                         "mv a x; mv b a; mv x b; echo 2 >b/plain; chmod 777 cfg2").name
    project(top, "nobody", {".env": b"secret of later\n"})
    patch = succeeds("diff", name)
    assert "secret" not in patch and "\n+own\n" in patch and "\n+2\n" in patch
    assert "# cfg2/.env is left out: the policy does not let the real file be read" in patch
    assert "# cfg2 gets the mode 0777" in patch
    assert {path for path, item in changes(name).items() if item["added"] is None} == \
        {".env", "cfg/.env", "cfg2/.env", "a/.env", "b/.env"}


def test_directories_with_equal_credentials_can_be_swapped():
    top = project(disk_tree(), "nobody", {"app/.env": b"same", "app/v": b"1",
                                          "app.new/.env": b"same", "app.new/v": b"2"})
    succeeds("apply", in_layer(top, "mv app app.old; mv app.new app").name)
    assert texts(top) == {"app/.env": b"same", "app/v": b"2",
                          "app.old/.env": b"same", "app.old/v": b"1"}


def test_the_patch_only_counts_what_git_itself_makes_or_removes():
    old, new, spoilt = (f"ab/{digit * 38}" for digit in "012")
    top = project(disk_tree(), "nobody", {f".git/objects/{name}": b"1\n" for name in (
        old, spoilt, f"pack/pack-{'0' * 40}.pack", "info/packs")})
    patch = succeeds("diff", in_layer(top, f"""cd .git/objects; rm {old} pack/* info/packs
        mkdir cd; for f in {new} {spoilt} info/alternates; do echo /x >$f; chmod 444 $f; done
        """).name)
    assert "`apply` creates 2 paths in .git/objects" in patch and new not in patch
    assert "`apply` removes 2 paths in .git/objects" in patch and old not in patch
    for name in spoilt, "info/alternates", "info/packs":
        assert f"# .git/objects/{name} is left out" in patch


def test_a_directory_that_the_user_moved_in_is_a_conflict():
    home = project(disk_tree(), "nobody", dict.fromkeys(
        ["data/sub/f", "notes/f", "file/f", "replaced/f"], b"user"))
    top = project(disk_tree(), "nobody", dict.fromkeys(
        ["out/f", "replaced/f", "quiet/f", "src/f"], b"base"))
    box = Worker({"extends": "eval", "workspace": "keep"}, "nobody", cwd=top)
    assert_works(box, "import shutil; shutil.rmtree('out'); shutil.rmtree('quiet')\n"
                      "os.mkdir('data'); os.remove('replaced/f')\n"
                      "for name in 'data/new', 'file', 'src/f': open(name, 'w').close()")
    subprocess.run(["sh", "-ec", f"""rm -r replaced; mv {home}/notes out; mv {home}/* .
                                     echo user >src/new"""], cwd=top, check=True)
    assert box.close() == 0
    assert {path for path, item in changes(box.name).items() if not item["conflict"]} == \
        {"data/new", "quiet", "quiet/f", "src/f"}
    before = snapshot(top)
    assert bailiff("apply", box.name).returncode == 1 and snapshot(top) == before


def test_so_is_one_in_the_place_of_the_working_directory():
    top, other = (project(disk_tree(), "nobody", {"f": text}) for text in (b"base", b"user"))
    box = Worker({"extends": "eval", "workspace": "keep"}, "nobody", cwd=top)
    assert_works(box, "os.remove('f')")
    top.rename(disk_tree())
    other.rename(top)
    assert box.close() == 0
    assert bailiff("apply", box.name).returncode == 1 and texts(top) == {"f": b"user"}


def test_a_renamed_or_restored_directory_keeps_its_attributes():
    top = project(disk_tree(), "nobody", {"d/edited": b"1", "d/f": b"1", "plain/f": b"1"})
    for path in top.rglob("*"):
        os.chown(path, -1, 1234)
    for path, name in ("d", ACCESS), ("d", DEFAULT), ("d/edited", ACCESS):
        os.setxattr(top / path, name, acl(1))
    os.setxattr(top / "d", "user.note", b"1")
    (top / "d").chmod(0o2770)
    # Anything that is made anew would inherit these.
    os.setxattr(top, DEFAULT, acl(2))
    top.chmod(0o2755)
    old, new = ["d", "d/edited", "plain", "plain/f"], ["e", "e/edited", "p", "p/f"]
    before = [attributes(top / path) for path in old]
    name = in_layer(top, "mv d e; echo 2 >e/edited; mv plain p", user="nobody:1234").name
    cut_short(name, "error=ENOSPC:when=5")
    assert [attributes(top / path) for path in old] == before
    succeeds("apply", name)
    assert [attributes(top / path) for path in new] == before


def test_a_step_that_lost_its_mark_is_taken_back():
    top = project(disk_tree(), "nobody", {"x": b"original", "gone/f": b"f"})
    before, name = contents(top), in_layer(top, "rm -r x gone; mkdir x").name
    # The first mark follows the rmdir, and the second the mkdir.
    for number in 1, 2:
        cut_short(name, f"error=ENOSPC:when={number}", "mknodat")
        assert contents(top) == before
    cut_short(name, "signal=KILL:when=1", "mknodat")
    assert not (top / "gone").exists()
    succeeds("discard", name)
    assert contents(top) == before


def test_an_old_file_whose_place_is_taken_is_saved():
    old = {"x": b"old x", "d/touched": b"old touched", "removed": b"old removed"}
    top = project(disk_tree(), "nobody", old)
    name = in_layer(top, "rm x; mkdir x; echo new | tee d/touched removed").name
    cut_short(name, "signal=KILL:when=1", "mknodat")
    as_user("nobody", "sh", "-ec", "echo user >x/f; chmod 600 d/touched; rm removed", cwd=top)
    done = bailiff("discard", name)
    saved, = (path.name for path in top.glob(".bailiff-apply-*"))
    assert done.returncode == 0 and f"its old version is {saved}/d/touched" in done.stderr
    assert texts(top) == {"x/f": b"user\n", "d/touched": b"new\n", "removed": old["removed"],
                          f"{saved}/x": old["x"], f"{saved}/d/touched": old["d/touched"]}


def test_a_half_applied_layer_waits_for_its_directory():
    top, away = project(disk_tree(), "nobody", {"a": b"1", "b": b"1"}), disk_tree()
    before, name = contents(top), in_layer(top, "echo 2 | tee a b").name
    cut_short(name, "signal=KILL:when=2")
    top.rename(away)
    assert "cannot open" in bailiff("discard", name).stderr
    project(top, "nobody", {})  # as a mount point is after a restart
    for command in "discard", "apply":
        done = bailiff(command, name)
        assert done.returncode and "is not the directory in which" in done.stderr
    assert name in kept()
    away.rename(top)
    succeeds("discard", name)
    assert contents(top) == before
