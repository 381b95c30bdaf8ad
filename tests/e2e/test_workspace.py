"""A layer over the working directory: what the workload finds there, and how the rules hold."""

import json
import os
import shutil
import signal
import subprocess
from errno import EACCES
from pathlib import Path

import pytest

from harness import (BINARY, PYTHON, SCRATCH, Worker, assert_works, bailiff, give, snapshot,
                     wait_for)
from layers import WORK, as_user, changes, contents, in_layer, kept, project, succeeds
from trees import (CHANGES, MS_BIND, READS, assert_each_ends, assert_each_logged, disk_tree,
                   furnish, furnish_each, mount, mount_overlay, new_tree, unmount)

DISCARD = ["--workspace", "discard"]


@pytest.fixture(scope="module", autouse=True)
def state_dir(state_dir):
    """On the disk, since tmpfs takes a user's extended attributes only from Linux 6.6."""
    os.environ["BAILIFF_STATE_DIR"] = str(disk_tree())
    return Path(os.environ["BAILIFF_STATE_DIR"])


def without_ids(records, top):
    return [(record["action"], record["verdict"], record["rule"].replace(str(top), ""),
             record["target"].removeprefix(str(top)), record.get("made")) for record in records]


@pytest.mark.parametrize("user", ["nobody", pytest.param("root", marks=pytest.mark.slow)])
def test_every_rule_and_event_is_as_without_a_layer(user):
    operations, seen = {**READS, **CHANGES}, []
    for flags in [], DISCARD:
        top = project(disk_tree(), user, {".env": b"secret", "plain": b"1", "other": b"2"})
        open_ones, shut = furnish_each(top / "rw", operations, user), furnish(top / "no", user)
        give(top, user)
        before = snapshot(top)
        box = Worker({"extends": "eval", "files": {"read_only": ["$WORKDIR/no"]}}, user, flags,
                     cwd=top)
        allowed = assert_each_ends(box, open_ones, operations, 0)
        denied = assert_each_ends(box, dict.fromkeys(CHANGES, shut), CHANGES, EACCES)
        assert_each_logged(denied.denials, dict.fromkeys(CHANGES, shut), CHANGES,
                           rule="files.read_only: $WORKDIR/no")
        tricks = [box.do(code) for code in (
            "open('.env', 'a')", "os.link('.env', 'x')", "os.chmod('.env', 0o644)", "open('.env')")]
        assert [outcome.errno for outcome in tricks] == [EACCES] * 4
        made = assert_works(box, "open('rw/.env', 'w').close(); open('rw/.env').read()\n"
                                 "os.rename('plain', '.env.a'); open('.env.a').read()\n"
                                 "os.link('other', '.env.b'); open('.env.b').read()")
        seen.append(without_ids([record for outcome in (allowed, denied, *tricks, made)
                                 for record in outcome.events], top))
        assert box.close() == 0
    assert seen[1] == seen[0]
    assert snapshot(top) == before


def test_the_result_lists_the_same_changed_files():
    listed = []
    for kind in "direct", "discard":
        top = project(disk_tree(), "nobody")
        more = "os.rename('deep/ER', 'deep/er'); os.setxattr('remade/same', 'user.a', b'1')"
        in_layer(top, *PYTHON, "-c", WORK + more, kind=kind, flags=["--result", top / "../r.json"])
        result = json.loads((top / "../r.json").read_text())
        assert result["complete"] and not result["maybe_changed_files"]
        listed.append({item.pop("path").removeprefix(f"{top}/"): {**item, "path_base64": None}
                       for item in result["changed_files"]})
    assert listed[1] == listed[0] and "same" not in listed[0] and listed[0]["edit"]["sha256"]


def test_a_stream_in_the_directory_takes_no_right_away():
    top = project(disk_tree(), "root", {"in": b"1"})
    with open(top / "in") as source, open(top / "out", "w") as sink:
        done = bailiff("run", *DISCARD, "--", "sh", "-ec", "cat out; echo 2 >in; echo 3 >>out",
                       cwd=top, stdin=source, stdout=sink, stderr=subprocess.PIPE,
                       capture_output=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert contents(top) == {"in": ("-rw-r--r--", 0, b"1"), "out": ("-rw-r--r--", 0, b"")}


@pytest.mark.needs_lsm
def test_a_pinned_program_cannot_be_swapped_in_the_layer():
    top = project(disk_tree(), "nobody", {"tool": Path("/usr/bin/true").read_bytes()})
    (top / "tool").chmod(0o755)
    digest = subprocess.check_output(["sha256sum", top / "tool"], text=True).split()[0]
    done = in_layer(top, "./tool; echo ran; echo >>tool; ./tool", kind="discard", status=126,
                    policy={"exec": {"allow": [{"path": "$WORKDIR/tool", "sha256": digest}]}})
    assert done.stdout == "ran\n" and "digest-mismatch" in done.stderr


def test_honest_work_needs_no_copy_across_devices():
    top = project(disk_tree(), "nobody")
    git = "git -c user.name=t -c user.email=t@example.test"
    as_user("nobody", "sh", "-ec", f"git init -q; git add .; {git} commit -qm 1", cwd=top)
    before = snapshot(top)
    script = f"""
import os, sqlite3, subprocess
os.rename('deep', 'moved/deep'); os.rename('moved/deep/er', 'er')
subprocess.run('git add -A; {git} commit -qm 2; git gc -q; git fsck', shell=True, check=True)
one, other = sqlite3.connect('db', isolation_level=None), sqlite3.connect('db')
one.executescript('pragma journal_mode=wal; create table t(x); insert into t values (7)')
print(*other.execute('select x from t'))
"""
    assert in_layer(top, *PYTHON, "-c", script, kind="discard").stdout == "(7,)\n"
    assert snapshot(top) == before


def on_image(top, *make):
    image = disk_tree()
    image.parent.mkdir(exist_ok=True)
    subprocess.run(["truncate", "-s", "300M", image], check=True)
    subprocess.run([*make, image], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["mount", "-o", "loop", image, top], check=True)


PLACES = {
    "tmpfs": lambda top: mount("tmpfs", top, "tmpfs"),
    "overlay": lambda top: mount_overlay(disk_tree(), top),
    "xfs": lambda top: on_image(top, "mkfs.xfs", "-q"),
    "btrfs": lambda top: on_image(top, "mkfs.btrfs", "-q"),
}


@pytest.mark.parametrize("place", ["tmpfs", "overlay", pytest.param("xfs", marks=pytest.mark.slow),
                                   pytest.param("btrfs", marks=pytest.mark.slow)])
def test_any_filesystem_and_any_name_will_do(place):
    top = new_tree(Path("/tmp")) / "a,b:c\\d,upperdir=e f"
    top.mkdir(parents=True)
    PLACES[place](top)
    project(top, "nobody", {"old/f": b"1", "f": b"1"})
    before = snapshot(top)
    name = in_layer(top, "mv old new; echo 2 >f").name
    assert snapshot(top) == before
    succeeds("apply", name)
    assert {path: data for path, (_, _, data) in contents(top).items()} == \
        {"new": None, "new/f": b"1", "f": b"2\n"}
    unmount(top)


def test_where_no_layer_can_be_had_nothing_starts(state_dir):
    top = project(disk_tree(), "nobody", {"sub/f": b"1"})

    def refusal(**options):
        before = snapshot(top)
        said = in_layer(top, "touch started", status=125, **options).stderr
        assert snapshot(top) == before and not kept()
        return said

    mount(top / "sub", top / "sub", flags=MS_BIND)
    assert f"has a mount beneath it, at {top}/sub" in refusal()
    unmount(top / "sub")
    mount_overlay(disk_tree(), state_dir / "layers")
    said = refusal(policy={"limits": {"disk": "none"}})
    assert "cannot hold a layer" in said and "BAILIFF_STATE_DIR" in said
    unmount(state_dir / "layers")
    assert "overlaps the state directory" in refusal(flags=["--var", f"WORKDIR={top.parent}"])
    done = bailiff("run", *DISCARD, "--", "true", cwd=top, prefix=["prlimit", "--fsize=9000000"])
    assert done.returncode == 125 and "ulimit -f" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["keep", "discard"])
def test_a_layer_takes_more_than_the_memory_limit(kind):
    done = in_layer(project(disk_tree(), "nobody", {}), "head -c 150M /dev/zero >f; rm f",
                    kind=kind, policy={"limits": {"memory": "32M", "disk": "200M"}})
    if kind == "keep":
        assert kept()[done.name]["bytes"] < 20 << 20
        succeeds("discard", done.name)


@pytest.mark.slow
def test_no_layer_hides_that_a_filesystem_ignores_case():
    top = project(disk_tree(), "nobody", {})
    on_image(top, "mkfs.xfs", "-q", "-m", "crc=0", "-n", "version=ci")
    assert "ignores case" in in_layer(top, "true", status=125).stderr
    unmount(top)


def test_by_default_a_layer_leaves_most_of_the_logs_disk_free(state_dir):
    (state_dir / "layers").mkdir(parents=True, exist_ok=True)
    mount("tmpfs", state_dir / "layers", "tmpfs", options="size=32M")
    top = project(disk_tree(), "nobody", {})
    done = in_layer(top, "! fallocate -l 16M a; rm a; cat /dev/zero >b", status=1,
                    flags=["--result", top / "../r.json"])
    assert done.stderr.startswith("fallocate: ")
    assert done.stderr.count("No space left") == 2 and "the layer is full" in done.stderr
    assert 7 << 20 <= json.loads((top / "../r.json").read_text())["limits"]["disk_bytes"] <= 8 << 20
    assert shutil.disk_usage(state_dir / "layers").free > 23 << 20
    succeeds("discard", done.name)
    name = in_layer(top, "fallocate -l 16M a", policy={"limits": {"disk": "none"}}).name
    assert changes(name)["a"]["size"] == 16 << 20
    unmount(state_dir / "layers")


def test_the_disk_limit_bounds_the_layer(state_dir):
    top = project(disk_tree(), "nobody", {"old/f": b"1"})
    box = Worker({"extends": "eval", "workspace": "keep", "limits": {"disk": "8M"}}, "nobody",
                 cwd=top)
    assert box.do("os.rename('old', 'new'); open('big', 'wb').write(bytes(9 << 20))").errno == 28
    assert set(changes(box.name)) == {"big", "new", "new/f"}
    assert box.close() == 0
    assert 1 << 20 < kept()[box.name]["bytes"] <= (8 << 20) + (64 << 10)
    succeeds("apply", box.name)
    assert 1 << 20 < (top / "big").stat().st_size < 8 << 20
    wait_for(lambda: str(state_dir) not in subprocess.check_output("losetup", text=True))


def test_each_sandbox_sees_only_its_own_and_only_a_kept_layer_stays(state_dir):
    top = project(disk_tree(), "nobody", {"f": b"real"})
    policy = {"extends": "eval", "workspace": "keep"}
    boxes = [Worker(policy, "nobody", flags, cwd=top) for flags in ([], DISCARD, DISCARD)]
    for box in boxes:
        assert_works(box, "open('f', 'a').write(name); os.mkdir(name)", name=box.name)
    # A tree that is deeper than any path may be long.
    assert_works(boxes[1], "os.mkdir('d')\nfor _ in range(20): "
                           "os.mkdir('e'); os.rename('d', 'e/' + 'x' * 255); os.rename('e', 'd')")
    for box in boxes[0], boxes[2]:
        assert box.do("result = open('f').read()").result == f"real{box.name}"
        assert set(changes(box.name)) == {"f", box.name}
    assert "still running" in bailiff("discard", boxes[0].name).stderr
    assert boxes[1].close() == 0
    for box in boxes[0], boxes[2]:
        box.process.send_signal(signal.SIGKILL)
        box.close()
    wait_for(lambda: os.listdir(state_dir / "layers") == [f"{boxes[0].name}.kept"])
    assert kept()[boxes[0].name]["directory"] == str(top)
    assert f"{boxes[0].name}  kept" in succeeds("ps", "--all")
    run, = (row for row in json.loads(succeeds("ps", "--all", "--json")) if "layer" in row)
    assert (run["sandbox"], run["layer"]["directory"]) == (boxes[0].name, str(top))
    again = bailiff("run", "--name", boxes[0].name, *DISCARD, "--", "true", cwd=top)
    assert again.returncode == 125 and "has a kept layer" in again.stderr
    assert set(changes(boxes[0].name)) == {"f", boxes[0].name}
    succeeds("discard", boxes[0].name)
    assert not os.listdir(state_dir / "layers") and (top / "f").read_text() == "real"
    assert bailiff("diff", boxes[0].name).returncode == 1


@pytest.mark.slow
def test_fifty_sandboxes_over_a_large_directory():
    def calls_to_start(top):
        trace = SCRATCH / "trace"
        succeeds("run", *DISCARD, "--", "true", cwd=top, prefix=["strace", "-f", "-o", trace])
        return len(trace.read_text().splitlines())

    small, large = project(new_tree(), "root", {}), project(new_tree(), "root", {})
    for folder in range(100):
        (large / str(folder)).mkdir()
        for number in range(1000):
            os.mknod(f"{large}/{folder}/{number}")
    succeeds("run", "--", "true", cwd=small)
    assert calls_to_start(large) < calls_to_start(small) * 1.1
    script = "echo $0 >>0/0; rm 1/$0; echo; read go; cat 0/0; ls 1 | wc -l"
    boxes = []
    for number in range(50):
        boxes.append(subprocess.Popen([BINARY, "run", *DISCARD, "--", "sh", "-c", script,
                                       str(number)], cwd=large, text=True, stdin=subprocess.PIPE,
                                      stdout=subprocess.PIPE))
        boxes[-1].stdout.readline()
    assert [box.communicate("\n")[0] for box in boxes] == [f"{n}\n999\n" for n in range(50)]
    assert len(os.listdir(large / "1")) == 1000 and not (large / "0/0").read_text()
