"""Verdicts while names move, and while sandboxes interrupt each other's decisions."""

import json
import pwd
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import run
from trees import PROGRAMS, install_programs, new_tree, plant, within

LONG_NAME = "rw/right/a-name-of-more-than-forty-bytes-that-lies-apart"


def interrupted_decisions():
    """How often a decision began while another on that CPU was half made."""
    dump = subprocess.check_output("bpftool -j map dump pinned /sys/fs/bpf/bailiff/host".split())
    return json.loads(dump)[0]["formatted"]["value"]["spills"]


ROUNDS = 200
LOOP = """
open(f"ready/{own}", "x")
while len(os.listdir("ready")) < 2:
    time.sleep(0.001)
os.sched_setaffinity(0, [0])
result = {name: 0 for name in paths}
for _ in range(rounds):
    for name, path in paths.items():
        try:
            os.close(os.open(path, os.O_RDONLY))
            result[name] += 1
        except PermissionError:
            pass
"""


# First, since the races below leave a long log to read.
@pytest.mark.needs_lsm
def test_sandboxes_with_opposite_rules_on_one_cpu_keep_their_own(workers):
    assert "(full)" in Path("/sys/kernel/debug/sched/preempt").read_text()
    tree, users, paths = new_tree(), ["root", "nobody"], {}
    for user in users:
        # So long that most of the time goes on judging them.
        paths[user] = plant(tree.joinpath(*[user * 30] * 10), user, {"file": b""}) / "file"
    plant(tree / "ready", "root", {}).chmod(0o777)
    boxes = [workers({"files": {"read": tree / (user * 30), "write": tree / "ready"},
                      "audit": {"files": "all"}}, user) for user in users]
    before = interrupted_decisions()
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda box: box.do(within(tree, LOOP), seconds=120, own=box.user,
                                                    paths=paths, rounds=ROUNDS), boxes))
    assert interrupted_decisions() > before + 20

    for user, other, outcome in zip(users, reversed(users), outcomes):
        assert outcome.result == {user: ROUNDS, other: 0}
        seen = {}
        for record in outcome.events:
            assert (record["pid"], record["uid"]) == (outcome.pid, pwd.getpwnam(user).pw_uid)
            if record["action"] == "read":
                key = record["target"], record["verdict"], record["rule"]
                seen[key] = seen.get(key, 0) + record["count"]
        assert seen == {(str(paths[user]), "allowed", f"files.read: {tree / (user * 30)}"): ROUNDS,
                        (str(paths[other]), "denied", "default"): ROUNDS}


def racetrack(user):
    """What file_race.c expects."""
    tasks = {}
    for task in "rw/tasks/1", "rw/tasks/2":
        tasks.update({task: None, f"{task}/answers": b"secret", f"{task}/plain": b"plain",
                      f"{task}/inner": None,
                      f"{task}/inner/program": Path("/bin/true").read_bytes()})
    return plant(new_tree(), user, {
        **dict.fromkeys(["no", "rw", "rw/dir", "rw/left", "rw/right", "rw/tasks"]), **tasks,
        **dict.fromkeys(["rw/plain", "rw/file", "rw/dir/file"], b"plain"),
        **dict.fromkeys(["no/file", "rw/left/short"], b"secret"),
        "rw/link-to-file": "../no/file", "rw/link-to-dir": "../no"})


def race(tree, user, seconds, start):
    install_programs()
    racer = PROGRAMS / "file_race"
    outsider = subprocess.Popen([racer, "outside", "3600"], cwd=tree, user=user)
    try:
        done = start([racer, "inside", str(seconds)], cwd=tree, timeout=seconds + 600)
        assert outsider.poll() is None
    finally:
        outsider.kill()
        outsider.wait()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("seconds", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_racing_renames_and_link_swaps_never_read_a_denied_file(user, seconds):
    tree = racetrack(user)
    denied = ["rw/tasks/*/answers", "rw/tasks/**/program", "rw/left/short", LONG_NAME]
    policy = {"files": {"write": tree / "rw", "deny": [tree / name for name in denied]},
              "exec": {"allow": [PROGRAMS, tree / "rw"]}, "audit": {"files": "none"}}
    counts = race(tree, user, seconds, lambda command, **options: run(
        policy, *command, flags=["--user", user], **options))
    print(counts)
    assert counts.pop("leaks") == 0
    assert min(counts.values()) > 5 * seconds


def test_the_race_finds_the_files_without_a_policy():
    counts = race(racetrack("nobody"), "nobody", 1, lambda command, **options: subprocess.run(
        command, user="nobody", capture_output=True, **options))
    assert counts["leaks"] > 0 and counts["denials"] == 0
