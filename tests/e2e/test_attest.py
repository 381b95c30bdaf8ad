"""What `run --attest` records of real files, with outsiders at work beside it."""

import errno
import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Worker, bailiff, events, run, serial, write_policy

POLICY = {"files": {"read": ["$WORKDIR"], "write": ["$WORKDIR"]}, "audit": {"files": "none"},
          "exec": {"allow": ["/usr/bin", "$WORKDIR"]}}
OLD = ["kept", "edited", "appended", "rebuilt", "opened", "moved", "linked", "gone", "swapped",
       "tampered", "replaced-input", "unused", "dir/inner", "away/inner"]
WORK = """
    for name in "kept", "edited", "gone", "swapped", "away/inner":
        open(name).read()
    for name in "made", "draft", "shared", "cut", "replaced", "held":
        open(name, "w").write("new")
    open("rebuilt", "w").write("rebuilt")
    open("appended", "a").write("+")
    open("opened", "r+").close()
    os.rename("draft", "edited")
    os.mkdir("stage")
    open("stage/deep", "w").write("new")
    os.rename("stage", "final")
    os.rename("moved", "moved-to")
    os.rename("dir", "dir-to")
    os.link("made", "made-too")
    os.link("linked", "linked-too")
    os.symlink("kept", "symlink")
    os.unlink("gone")
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def top():
    path = Path(tempfile.mkdtemp(dir="/disk"))
    for name in OLD:
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(name)
    for each in [path, *path.rglob("*")]:
        shutil.chown(each, "nobody")
    return path


def gate(name, top, *demands):
    done = bailiff("attest", name, "--out", f"{top}.json")
    assert done.returncode == 0, done.stderr
    key = Path(os.environ["BAILIFF_STATE_DIR"], "host.pub")
    return json.loads(bailiff("verify", f"{top}.json", "--key", key, "--json", *demands,
                              cwd=top).stdout)


def digests(entries):
    return {entry["name"]: entry.get("digest", {}).get("sha256") for entry in entries}


@pytest.mark.parametrize("workspace", ["direct", "keep"])
def test_only_what_the_run_alone_wrote_is_a_subject(top, workspace):
    direct = workspace == "direct"
    box = Worker(POLICY, "nobody", ["--attest", "--workspace", workspace], cwd=top)
    early = open(top / "held", "w") if direct else None
    if direct:
        shutil.chown(top / "held", "nobody")
    (top / "tampered").write_text("outsider")
    (top / "planted").write_text("outsider")
    (top / "other").write_text("outsider")
    (top / "other").rename(top / "replaced-input")
    assert box.do(WORK).errno == 0
    assert box.do("""
        open("tampered", "a").write("+")
        open("planted").read()
        open("replaced-input").read()
    """).errno == 0
    (top / "swapped").write_text("outsider")
    (top / "away").rename(top / "elsewhere")
    (top / "elsewhere").rename(top / "away")
    if direct:
        with early, open(top / "shared", "a") as shared:
            early.write("outsider")
            shared.write("outsider")
        assert box.do('open("shared", "a").write("+")').errno == 0
        os.truncate(top / "cut", 1)
        (top / "unused").rename(top / "replaced")
    assert box.close() == 0
    (top / "kept").write_text("afterwards")

    answer = gate(box.name, top)
    assert answer["passed"]
    predicate = answer["statement"]["predicate"]
    contested = ["shared", "cut", "replaced", "held"]
    new = ["made", "made-too", "edited", "final/deep", *contested * (not direct)]
    assert digests(answer["statement"]["subject"]) == {
        **dict.fromkeys(new, sha256("new")), "appended": sha256("appended+"),
        "rebuilt": sha256("rebuilt")}
    assert set(digests(predicate["touched"])) == {
        "opened", "moved-to", "dir-to/inner", "linked", "linked-too", "symlink", "tampered",
        *contested * direct}
    assert set(digests(predicate["removed"])) == {"gone", "moved", "dir/inner"}
    inputs = digests(predicate["inputs"])
    changed = {entry["name"] for entry in predicate["inputs"]
               if entry.get("annotations", {}).get("changed")}
    sure = ["edited", "appended", "opened", "moved", "linked", "gone", "dir/inner"]
    assert changed >= {*sure, "tampered"} and "kept" not in changed
    assert inputs.pop("tampered") is None
    assert inputs == {**{name: sha256(name) for name in ["kept", *sure]}, **dict.fromkeys(
        ["swapped", "planted", "replaced-input", "away/inner", *["held"] * direct])}
    if not direct:
        assert bailiff("apply", box.name, "made", "final").returncode == 0
        assert gate(box.name, top, "--subject", "made", "--subject", "final")["passed"]
        assert bailiff("discard", box.name).returncode == 0


def test_a_truncation_that_fails_makes_no_subject(top):
    shutil.chown(shutil.copy("/usr/bin/sleep", top / "running"), "nobody")
    with subprocess.Popen([top / "running", "300"]) as running:
        try:
            box = Worker(POLICY, "nobody", ["--attest"], cwd=top)
            assert box.do('os.open("running", os.O_TRUNC)').errno == errno.ETXTBSY
        finally:
            running.kill()
    assert box.do("""
        import fcntl, signal
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        with open("kept") as leased:
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            os.open("kept", os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK)
    """).errno == errno.EAGAIN
    assert box.do('open("rebuilt", "w").write("rebuilt")').errno == 0
    # Landlock has governed truncation since Linux 6.2. Before that, it refuses the open.
    assert box.do("""
        import ctypes
        call = ctypes.CDLL(None).syscall
        right = 1 << 14 if call(444, None, 0, 1) >= 3 else 1 << 1
        assert call(446, call(444, ctypes.byref(ctypes.c_uint64(right)), 8, 0), 0) == 0
        open("opened", "w")
    """).errno == errno.EACCES
    assert box.close() == 0
    statement = gate(box.name, top)["statement"]
    assert digests(statement["subject"]) == {"rebuilt": sha256("rebuilt")}
    assert set(digests(statement["predicate"]["touched"])) >= {"running", "kept"}


@pytest.mark.parametrize("mover", ["run", "outsider"])
def test_a_file_that_came_with_its_directory_is_no_edit(top, mover):
    box = Worker(POLICY, "nobody", ["--attest"], cwd=top)
    if mover == "run":
        assert box.do('os.rename("dir", "old"); os.rename("away", "dir")').errno == 0
    else:
        (top / "dir").rename(top / "old")
        (top / "away").rename(top / "dir")
        (top / "dir/new").touch()
    assert box.do('open("dir/inner", "a").close(); open("edited", "r+").write("E")').errno == 0
    assert box.close() == 0
    assert gate(box.name, top, "--subject", "dir/inner", "--subject", "edited")["faults"] == [
        "dir/inner is not attested: the run opened it to write, but nothing shows that it wrote"]


@pytest.mark.any_kernel
def test_a_started_sandbox_is_recorded_before_kill_returns(top):
    script = "#!/bin/sh\ncat kept >out; echo : >$0.new; mv $0.new $0; cat /etc/shadow\n"
    (top / "build.sh").write_text(script)
    (top / "build.sh").chmod(0o755)
    shutil.chown(top / "build.sh", "nobody")
    name = f"attested-{next(serial)}"
    assert bailiff("start", "--attest", "-p", write_policy(POLICY), "--user", "nobody",
                   "--name", name, cwd=top).returncode == 0
    assert bailiff("reload", name, "-p", write_policy(POLICY), cwd=top).returncode == 0
    assert bailiff("exec", name, "--", "./build.sh").returncode == 1
    assert "has not ended" in bailiff("attest", name, "--out", top / "early").stderr
    assert bailiff("kill", name).returncode == 0
    answer = gate(name, top, "--subject", "out", "--clean")
    assert answer["faults"] == ["1 of the run's operations was denied"]
    assert answer["statement"]["predicate"]["inputs"] == [
        {"name": "build.sh", "digest": {"sha256": sha256(script)},
         "annotations": {"changed": True}}, {"name": "kept", "digest": {"sha256": sha256("kept")}}]


@pytest.mark.slow
def test_the_runs_own_change_of_mode_hides_no_other(top):
    box = Worker(POLICY, "nobody", ["--attest"], cwd=top)
    (top / "tampered").write_text("outsider")
    assert box.do('for name in "tampered", "kept": open(name).read(); os.chmod(name, 0o700)'
                  ).errno == 0
    assert box.close() == 0
    assert digests(gate(box.name, top)["statement"]["predicate"]["inputs"]) == {
        "tampered": None, "kept": sha256("kept")}


@pytest.mark.any_kernel
def test_a_shipped_policy_alone_will_do(top):
    done = run(None, "sh", "-c", "cat kept >out", cwd=top, flags=["--attest", "--user", "nobody"])
    assert (done.returncode, done.stderr) == (0, "")
    assert gate(done.name, top, "--subject", "out")["passed"]


@pytest.mark.any_kernel
def test_files_are_read_with_the_workloads_rights(top):
    done = run(POLICY, "sh", "-c", "umask 777; echo new >closed", cwd=top,
               flags=["--attest", "--user", "nobody"])
    assert (done.returncode, done.stderr) == (0, "")
    assert gate(done.name, top, "--subject", "closed")["faults"] == [
        "closed is not attested: it could not be read"]


@pytest.mark.slow
def test_many_files_are_attested_across_the_agents_death(top):
    box = Worker(POLICY, "nobody", ["--attest"], cwd=top)
    write = 'for n in range(start, start + 500): open(f"out/{n}", "w").write(str(n))'
    assert box.do(f'os.mkdir("out")\n{write}', start=0).events
    [*_, agent] = (each for each in events(None, "--type", "agent") if each["action"] == "start")
    os.kill(agent["pid"], signal.SIGKILL)
    assert box.do(write, start=500).errno == 0
    assert box.close() == 0
    assert sum("files" in record for record in events(box.name, "--type", "sandbox")) > 1
    answer = gate(box.name, top, "--subject", "out")
    assert answer["passed"] and len(answer["statement"]["subject"]) == 1000


@pytest.mark.slow
@pytest.mark.parametrize("flags, script, why", [
    (["--audit"], "echo new >out", "audit mode"),
    (["--timeout", "3s"], "echo new >out; sleep 60", "cut short"),
    (["--on-deny", "kill"], "echo new >out; cat /etc/shadow; sleep 60", "cut short"),
])
def test_a_run_that_is_not_whole_is_attested_as_such(top, flags, script, why):
    done = run(POLICY, "sh", "-c", script, flags=["--attest", "--user", "nobody", *flags], cwd=top)
    [fault] = gate(done.name, top, "--subject", "out")["faults"]
    assert why in fault
