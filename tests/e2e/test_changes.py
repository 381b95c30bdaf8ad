"""The result file's account of what a workload changed."""

import json
import tempfile
from pathlib import Path

import pytest

from attached import succeeds
from harness import PYTHON, SCRATCH, Worker, run, write_policy

pytestmark = pytest.mark.any_kernel
RESULT = SCRATCH / "changes.json"
OLD = ["edited", "replaced", "recreated", "removed", "clobbered", "opened", "mode", "mapped",
       "full/kept", "back/kept", "swapped/lost", "swapped/same", "other/same"]
WORK = """
import mmap, os
def write(name, mode="w"):
    with open(name, mode) as file:
        file.write("new")
write("edited", "a")
write("draft"); os.rename("draft", "replaced")
write("draft"); os.rename("draft", "renamed")
os.remove("recreated"); write("recreated")
write("removed"); os.remove("removed")
write("draft"); os.rename("draft", "clobbered"); os.remove("clobbered")
write("passing"); write("passing", "a"); os.remove("passing")
os.mkdir("brief"); write("brief/file"); os.remove("brief/file"); os.rmdir("brief")
open("opened", "a").close()
os.chmod("mode", 0o751)
with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[0] = memory[0] + 1
try:
    os.rmdir("full")
except OSError:
    pass
os.rename("back", "away"); os.rename("away", "back")
os.rename("swapped", "aside"); os.rename("other", "swapped")
"""


def changes(work, key="changed_files"):
    result = json.loads(RESULT.read_text())
    assert result["complete"]
    return {item["path"].removeprefix(f"{work}/"): item for item in result[key]}


@pytest.mark.parametrize("top", ["/disk", SCRATCH], ids=["ext4", "tmpfs"])
def test_created_modified_and_removed_are_told_apart(top):
    work = Path(tempfile.mkdtemp(dir=top))
    for name in OLD:
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("old")
    done = run({"extends": "eval"}, *PYTHON, "-c", WORK, cwd=work, flags=["--result", RESULT])
    assert done.returncode == 0, done.stderr
    sure, maybe = changes(work), changes(work, "maybe_changed_files")
    assert sure["mode"]["mode"] == "0751"
    # Whether a mapping moves the times of a file in memory depends on the kernel.
    assert {**sure, **maybe}["mapped"]["change"] == "modified"
    assert set(maybe) - {"mapped"} == ({"opened"} if top == SCRATCH else set())
    assert {name: item["change"] for name, item in sure.items() if name != "mapped"} == {
        **dict.fromkeys(["renamed", "aside", "aside/lost", "aside/same"], "created"),
        **dict.fromkeys(["edited", "replaced", "recreated", "mode", "back", "swapped",
                         "swapped/same"], "modified"),
        **dict.fromkeys(["removed", "clobbered", "other", "other/same", "swapped/lost"],
                        "removed")}


def test_a_reload_that_records_no_files_hides_no_change():
    work = Path(tempfile.mkdtemp(dir=SCRATCH))
    box = Worker({"extends": "eval"}, cwd=work, flags=["--result", RESULT])
    box.do("open('before', 'w').close()")
    silent = write_policy({"extends": "eval", "audit": {"files": "none"}})
    succeeds("reload", box.name, "-p", silent)
    box.do("open('after', 'w').close()")
    assert box.close() == 0
    assert set(changes(work)) == {"before", "after"}
