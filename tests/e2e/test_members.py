"""A member of the group `bailiff` needs no sudo."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness import bailiff, events, wait_for, write_policy
from member_fixtures import KEEP, SETTINGS, roots_alone
from member_fixtures import ada, agent, bob, group, state_dir  # noqa: F401
from members import PROGRAM
from sites import AUTHORITY, Site
from test_agent import service
from trees import disk_tree

pytestmark = pytest.mark.any_kernel
HOSTS = Path("/etc/hosts")


def test_the_readmes_example(ada):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    script = re.search(r"```sh\n(bailiff run --workspace .*?)```", readme, re.DOTALL)[1]
    ada.write({"src/main.py": "1\n", "src/util.py": "1\n", "notes": "mine\n", "refactor.sh":
               "#!/bin/sh\necho 2 >src/main.py; echo 3 >src/util.py; rm notes; echo x >planted.py"})
    (ada.work / "refactor.sh").chmod(0o755)
    done = subprocess.run(["sh", "-ec", script], capture_output=True, timeout=300, **ada.options())
    assert done.returncode == 0 and "kept 4 changes" in done.stderr, done.stderr
    assert {"-mine", "+x", "+2", "+3"} <= set(done.stdout.splitlines())
    assert sorted(os.listdir(ada.work)) == ["notes", "refactor.sh", "src"]
    assert [(path.read_text(), path.stat().st_uid) for path in sorted(ada.work.glob("src/*"))] == [
        ("2\n", 2001), ("3\n", 2001)]
    assert not os.listdir(Path(os.environ["BAILIFF_STATE_DIR"]) / "layers")
    applied = json.loads(ada.succeeds("events", "--sandbox", "fix", "--type", "agent", "--json"))
    assert "src/util.py" in json.dumps(applied) and applied["action"] == "apply"
    assert applied["by"]["uid"] == events("fix@2001")[0]["by"]["uid"] == 2001


def test_a_member_runs_as_itself_and_gets_its_denials_and_result(ada, group):
    ada.write({"home/.toolrc": "copied\n"})
    policy = write_policy({"extends": "eval", "env": {"keep": ["LD_COLOUR"]},
                           "home": {"copy": [str(ada.work / "home/.toolrc")]}})
    done = ada("run", "-p", policy, "--name", "job", "--result", "out.json", "--memory", "64M",
               "--show-denials", "--workspace", "discard", "sh", "-c",
               "id -u; id -G; echo $LD_COLOUR $PPID; grep CapPrm /proc/self/status; cat ~/.toolrc; "
               "echo x >made; cat /etc/fstab; exit 3", env={"LD_COLOUR": "red"})
    assert done.stdout.split() == f"2001 2001 77 {group} red 1 CapPrm: {0:016} copied".split(), done
    assert done.returncode == 3 and "allow with files.read: /etc/fstab" in done.stderr
    result = json.loads((ada.work / "out.json").read_text())
    assert (result["sandbox"], result["denied"], result["complete"]) == ("job@2001", 1, True)
    assert [result["limits"][key] >> 20 for key in ("memory_bytes", "disk_bytes")] == [64, 16]
    assert [each["path"] for each in result["changed_files"]] == [f"{ada.work}/made"]
    assert not (ada.work / "made").exists()
    assert (events("job@2001")[0]["uid"], events("job@2001")[-1]["status"]) == (2001, 3)


def test_a_member_has_a_gateway_and_only_its_own_files_for_it(ada):
    hidden, keys = roots_alone(), disk_tree()
    keys.mkdir(parents=True)
    for folder in (hidden, keys):
        (folder / "key").write_text("file-key-1234\n")
    (keys / "link").symlink_to(hidden / "key")

    def fetch(file):
        policy = write_policy({"extends": "eval", "network": {
            "requests": ["GET https://api.test/v1"], "trust": [AUTHORITY]}, "secrets": {
            "ONE": {"env": "REAL", "to": ["api.test"], "because": "the API"},
            "TWO": {"file": file, "to": ["api.test"]}}})
        script = 'curl -sS -H "x-api-key: $ONE" -H "api-key: $TWO" https://api.test/v1; env'
        return ada("run", "-p", policy, "sh", "-c", script, env={"REAL": "env-key-5678"})

    with ExitStack() as stack:
        site = stack.enter_context(closing(Site("203.0.113.62", 443, tls=True)))
        stack.callback(HOSTS.write_text, HOSTS.read_text())
        HOSTS.write_text("203.0.113.62 api.test\n" + HOSTS.read_text())
        done = fetch(keys / "key")
        assert done.stdout.startswith("hello") and "-key-" not in done.stdout, done.stderr
        for file in (hidden / "key", keys / "link"):
            done = fetch(file)
            assert done.returncode == 125 and "Permission denied" in done.stderr, done.stderr
        assert [(each.headers["x-api-key"], each.headers["api-key"]) for each in site.requests] == [
            ("env-key-5678", "file-key-1234")]


@pytest.mark.parametrize("as_root", [False, True])
def test_show_agrees_with_the_result_file_and_keeps_members_apart(ada, bob, as_root):
    def caller(*args):
        return bailiff(*args, cwd=ada.work) if as_root else ada(*args)

    name = f"shown-{as_root:d}"
    ada.write({"old": ""})
    caller("run", "--name", name, "--result", "result.json", "--timeout", "100",
           *["--user", ada.uid] * as_root, "--", "sh", "-c",
           f"rm old; (echo > {name}; cat /etc/shadow; true); exit 3")
    result = json.loads((ada.work / "result.json").read_text())
    shown = json.loads(caller("show", "--json", name).stdout)
    for key, value in result.items():
        if key == "resources":
            assert shown[key].keys() == value.keys()
            assert all(shown[key][each] >= value[each] for each in value)
        elif isinstance(value, list):
            # The log has no file's size, mode or digest.
            ours = sorted(shown[key], key=lambda item: item.get("path"))
            assert len(ours) == len(value)
            for one, theirs in zip(ours, value):
                assert all(one[each] == theirs[each]
                           for each in theirs.keys() - {"size", "mode", "sha256"})
        else:
            assert shown[key] == value, key
    assert (result["status"], len(result["changed_files"]), result["denied"]) == (3, 2, 1)
    assert [(each["depth"], each["kind"], os.path.basename(each["exe"]), len(each["denials"]))
            for each in shown["processes"]] == [
        (0, "exec", "dash", 0), (1, "exec", "rm", 0), (1, "fork", "dash", 0), (2, "exec", "cat", 1)]
    assert (shown["verification"]["state"] == "unchecked") != as_root
    for wanted in shown["sandbox"], shown["sandbox_id"]:
        done = bob("show", wanted)
        assert (done.returncode, done.stdout) == (1, "")


def test_members_see_and_manage_only_their_own(ada, bob):
    assert ada.succeeds("start", "--name", "box", *KEEP) == "box@2001\n"
    done = ada("exec", "box", "--", "sh", "-c", "id -u | tee made; cat /etc/fstab")
    assert done.stdout == "2001\n" and "denied 1 operation in box@2001" in done.stderr
    sandbox_id = events("box@2001")[0]["sandbox_id"]
    assert bob.succeeds("ps", "--layers", "--json").strip() == "[]"
    assert bob.succeeds("events", "--json") == ""
    assert bob("exec", "box@2001", "--", "true").returncode == 125
    for words in ["kill", sandbox_id], ["diff", "box@2001"], ["discard", sandbox_id]:
        done = bob(*words)
        assert (done.returncode, done.stdout) == (1, "") and "no sandbox" in done.stderr, words
    assert list(ada.layers()) == ["box@2001"]
    ada.succeeds("kill", "box")
    ada.succeeds("discard", "box")
    run, = json.loads(ada.succeeds("ps", "--all", "--json", "--search", sandbox_id))
    assert (run["sandbox"], run["outcome"], run["complete"]) == ("box@2001", "killed", True)
    assert run["denial"]["target"] == "/etc/fstab"
    assert bob.succeeds("ps", "--all", "--json").strip() == "[]"


@pytest.mark.slow
def test_reload_exec_and_following_work_in_a_members_layer(ada):
    closed = write_policy({"extends": "eval", "files": {"read_only": ["$WORKDIR/later"]}})
    ada.succeeds("start", "-p", closed, "--name", "loop", *KEEP)
    with subprocess.Popen([PROGRAM, "events", "--follow", "--denied", "--sandbox", "loop"],
                          stdout=subprocess.PIPE, **ada.options()) as follower:
        assert ada("exec", "loop", "--", "touch", "later").returncode == 1
        assert "/later" in follower.stdout.readline()
        reader = subprocess.check_output(["pgrep", "-nu", "65526"], text=True).strip()
        assert {"Seccomp:\t2", "CapPrm:\t" + 16 * "0"} <= set(
            Path(f"/proc/{reader}/status").read_text().splitlines())
        follower.terminate()
    assert "no capability" in ada("reload", "loop", "-p", write_policy(
        {"process": {"capabilities": ["chown"]}})).stderr
    ada.succeeds("reload", "loop", "-p", "eval")
    ada.succeeds("exec", "loop", "--result", "out.json", "--", "touch", "later")
    changed = json.loads((ada.work / "out.json").read_text())["changed_files"]
    assert [each["path"] for each in changed] == [f"{ada.work}/later"]
    assert "later" in ada.succeeds("diff", "loop", "--stat")
    assert re.search(r"loop@2001 +live", ada.succeeds("ps", "--layers"))
    assert "still running" in ada("apply", "loop").stderr
    ada.succeeds("kill", "loop")
    ada.succeeds("apply", "loop")
    assert (ada.work / "later").exists() and not ada.layers()


@pytest.mark.slow
def test_a_layer_is_kept_or_dropped_when_the_command_is_killed(ada, state_dir):
    for workspace in "keep", "discard":
        with subprocess.Popen([PROGRAM, "run", "--workspace", workspace, "--name", workspace, "sh",
                               "-c", "echo x | tee made; sleep 300"], stdout=subprocess.PIPE,
                              **ada.options()) as process:
            process.stdout.readline()
            process.kill()
    wait_for(lambda: os.listdir(state_dir / "layers") == ["keep@2001.kept"])
    assert "made" in ada.succeeds("diff", "keep", "--stat")
    ada.succeeds("discard", "keep")


@pytest.mark.slow
def test_the_repository_around_a_members_layer_is_read_only(ada):
    ada.write({"sub/file": "", ".git/HEAD": "ref: refs/heads/main\n", ".git/objects/a": "",
               ".git/refs/a": ""})
    done = ada("run", "-p", "git", "--workspace", "discard", "touch", "../.git/objects/b",
               cwd=ada.work / "sub")
    assert "Read-only file system" in done.stderr


@pytest.mark.slow
def test_renames_and_links_in_a_members_layer_are_applied(ada):
    ada.write({"old/a": "1\n", "b": "1\n", "gone/c": "1\n"})
    ada.succeeds("run", "--fail-on-deny", "--name", "moves", *KEEP, "sh", "-ec",
                 "mv old new; echo 2 >>new/a; mv b d; ln d e; rm -r gone; mkdir gone; "
                 "echo 3 >.env; cat .env; rm .env")
    ada.succeeds("apply", "moves")
    assert {str(path.relative_to(ada.work)): path.is_dir() or path.read_text()
            for path in ada.work.rglob("*")} == {
        "new": True, "new/a": "1\n2\n", "d": "1\n", "e": "1\n", "gone": True}


@pytest.mark.slow
def test_a_members_tripwires_hold(ada):
    ada.write({"answers": "42\n", "p.yaml": "version: 1\nextends: eval\n"
               "files: {deny: {path: $WORKDIR/answers, then: kill}}\n"})
    for flags, file in (["-p", "./p.yaml"], "answers"), (["--on-deny", "kill"], "/etc/fstab"):
        done = ada("run", *flags, "--", "sh", "-c", f"cat {file}; echo still")
        assert (done.returncode, done.stdout) == (123, "") and "was killed at read" in done.stderr


@pytest.mark.slow
def test_a_members_sandbox_outlives_a_restart_of_the_service(ada, agent):
    name = ada.succeeds("start").strip()
    agent.terminate()
    assert agent.wait(60) == 0
    with service(SETTINGS):
        assert ada.succeeds("exec", name, "--", "echo", "still") == "still\n"
        ada.succeeds("kill", name)
    assert events(name)[-1]["cause"] == "killed"
