"""What `bailiff run` gives a workload, and what it gives back."""

import hashlib
import json
import os
import pty
import pwd
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (BINARY, PYTHON, SCRATCH, bailiff, denials, events, give, run, serial,
                     wait_for, write_policy)


@pytest.fixture
def work():
    path = SCRATCH / f"work-{next(serial)}"
    path.mkdir()
    return path


def start(script, *flags, **options):
    """A run whose shell script has begun."""
    process = subprocess.Popen([BINARY, "run", *flags, "--", "sh", "-c", script], cwd=SCRATCH,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def processes(name):
    cgroup = Path(events(name)[0]["cgroup"])
    return cgroup, [int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("command, status, message", [
    (["true"], 0, ""),
    (["sh", "-c", "exit 7"], 7, ""),
    (["sh", "-c", "kill -TERM $$"], 143, ""),
    (["no-such-program"], 127, "cannot run no-such-program: No such file"),
    ([SCRATCH / "unlisted"], 126, f"allow with exec.allow: {SCRATCH}/unlisted"),
])
def test_status(command, status, message):
    subprocess.run(["cp", "/bin/true", SCRATCH / "unlisted"], check=True)
    done = run({}, *command)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr if message else done.stderr == ""
    end = events(done.name)[-1]
    assert (end["action"], end["cause"], end["status"]) == ("end", "exited", status)


def test_streams_are_the_workloads():
    done = run({}, "sh", "-c", "cat; echo err >&2", input="in\n")
    assert (done.stdout, done.stderr) == ("in\n", "err\n")


def test_closed_streams_are_not_filled_with_ours():
    done = subprocess.run(["sh", "-c", f"'{BINARY}' run -p base -- readlink /proc/self/fd/0 <&-"],
                          capture_output=True, text=True, cwd=SCRATCH)
    assert done.stdout == "/dev/null\n"


def test_summary_groups_denials_and_names_the_rule_that_would_allow(work):
    (work / "a").write_text("")
    (work / "b").write_text("")
    policy = {"files": {"deny": [work / "b"]}}
    done = run(policy, "cat", work / "a", work / "a", work / "b")
    summary = done.stderr[done.stderr.index("bailiff: "):].splitlines()
    assert [" ".join(line.split()) for line in summary] == [
        f"bailiff: denied 3 operations in {done.name}:",
        f"read {work}/a (2 times)", f"allow with files.read: {work}/a",
        f"read {work}/b", f"denied by files.deny: {work}/b"]


@pytest.mark.parametrize("script, flags, status", [
    ("true", [], 0),
    ("cat /etc/fstab; true", [], 123),
    ("cat /etc/fstab; exit 3", [], 3),
    ("cat /etc/fstab", ["--audit"], 123),
    ("cat /etc/issue; true", [], 0),
])
def test_fail_on_deny_leaves_out_quiet_denials(script, flags, status):
    done = run({"audit": {"quiet": "/etc/issue"}}, "sh", "-c", script,
               flags=["--fail-on-deny", *flags])
    assert done.returncode == status
    assert "bailiff" not in done.stderr or "fstab" in script
    quiet = [record["target"] for record in denials(events(done.name), quiet=True)]
    assert ("/etc/issue" in quiet) == ("issue" in script)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_signals_reach_the_workload(number):
    process = start(f"trap 'exit 42' {number:d}; echo ready; while :; do sleep 0.1; done")
    process.send_signal(number)
    assert process.wait(60) == 42


def test_terminal_passes_through_and_interrupts_once():
    script = ("n=0; trap 'n=$((n+1))' INT; test -t 0 && test -t 1 && echo tty >/dev/tty; "
              "until [ $n != 0 ]; do sleep 0.1; done; sleep 1; read word; echo got $word $n")
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(SCRATCH)
        os.execv(BINARY, ["bailiff", "run", "--fail-on-deny", "--", "sh", "-c", script])
    with open(terminal, "r+b", buffering=0) as screen:
        assert screen.readline() == b"tty\r\n"
        screen.write(b"\x03hello\n")
        assert b"got hello 1\r\n" in [screen.readline(), screen.readline()]
        assert os.waitpid(pid, 0)[1] == 0


def test_environment_and_descriptors_are_only_those_listed():
    policy = {"env": {"keep": ["KEEP_*"], "set": {"CI": "true"}}}
    given = {**os.environ, "KEEP_A": "1", "API_TOKEN": "secret", "LC_TIME": "C"}
    with open("/etc/passwd") as leaked:
        done = run(policy, *PYTHON, "-c", "import os, json; print(json.dumps("
                   "[dict(os.environ), os.listdir('/proc/self/fd')]))", env=given,
                   pass_fds=[leaked.fileno()])
    environment, descriptors = json.loads(done.stdout)
    assert environment == {"PATH": given["PATH"], "LANG": given["LANG"], "LC_TIME": "C",
                           "KEEP_A": "1", "CI": "true", "HOME": "/run/bailiff-home",
                           "TMPDIR": "/tmp"}
    assert descriptors == ["0", "1", "2", "3"]  # the last is the listing's own


@pytest.mark.parametrize("flags, variables, expected", [
    ([], {}, "0 0"),
    (["--user", "nobody"], {}, "65534 65534"),
    (["--user", "1234:99"], {}, "1234 99"),
    ([], {"SUDO_UID": "1", "SUDO_GID": "1"}, "1 1"),
])
def test_user(flags, variables, expected):
    done = run({}, "sh", "-c", "echo $(id -u) $(id -G) >/dev/stdout; touch $HOME/x /tmp/x",
               flags=flags, env={**os.environ, **variables})
    assert (done.returncode, done.stdout) == (0, expected + "\n"), done.stderr
    assert events(done.name)[0]["uid"] == int(expected.split()[0])


def test_private_directories_start_empty_and_go():
    places = ["/tmp", "/var/tmp", "/dev/shm"]
    for place in places:
        Path(place, "hosts-own").write_text("")
    done = run({}, "sh", "-c", "for d in $HOME /tmp /var/tmp /dev/shm; do "
               "ls -A $d && touch $d/made || exit; done")
    assert (done.returncode, done.stdout) == (0, "")
    assert not [place for place in [*places, "/run/bailiff-home"] if Path(place, "made").exists()]


def test_working_directory_under_tmp_stays_visible():
    work = Path("/tmp/job/work")
    work.mkdir(parents=True)
    Path("/tmp/job/other").write_text("")
    done = run(None, "sh", "-c", "echo made >out; ls ..", cwd=work, flags=["--fail-on-deny"])
    assert (done.returncode, done.stdout, (work / "out").read_text()) == (0, "work\n", "made\n")


LINGERERS = "setsid sleep 600 & (sleep 600 &); echo ready; "


@pytest.mark.parametrize("ending, status, cause", [
    ("exit", 0, "exited"), ("timeout", 124, "timeout"), ("kill", 137, "killed"),
    ("run is killed", -9, "abandoned")])
def test_every_process_goes_however_it_ends(ending, status, cause):
    name = f"ends-{next(serial)}"
    policy = write_policy({"limits": {"timeout": "8s" if ending == "timeout" else "10m"}})
    process = start(LINGERERS + "read line", "-p", policy, "--name", name)
    cgroup, pids = processes(name)
    assert len(pids) >= 3
    if ending == "exit":
        process.communicate("\n")
    elif ending == "kill":
        assert bailiff("kill", name).returncode == 0
        assert not cgroup.exists()
    elif ending == "run is killed":
        process.kill()
    assert process.wait(60) == status
    if ending == "run is killed":
        wait_for(lambda: not cgroup.exists())
    assert not cgroup.exists() and all(map(is_gone, pids))
    assert events(name)[-1]["cause"] == cause


def test_a_stopped_workload_still_times_out():
    done = run({"limits": {"timeout": "1s"}}, "sh", "-c", "kill -TSTP $$; kill -STOP $$")
    assert done.returncode == 124
    assert "time limit of 1s" in done.stderr


def test_ps_lists_a_live_sandbox_whose_name_is_then_taken():
    process = start("cat /etc/fstab 2>&-; echo ready; read line", "--name", "live",
                    "--label", "task=a b", stderr=subprocess.DEVNULL)
    row, = wait_for(lambda: [row for row in json.loads(bailiff("ps", "--json").stdout)
                             if row["totals"]["denied"]])
    assert (row["sandbox"], row["policy_name"], row["mode"]) == ("live", "eval", "enforce")
    assert row["labels"] == {"task": "a b"}
    assert bailiff("ps").stdout.splitlines()[1].split()[:4] == ["live", "eval", "enforce",
                                                                str(row["pid"])]
    second = bailiff("run", "--name", "live", "--", "echo", "started")
    assert (second.returncode, second.stdout) == (125, "")
    assert 'named "live" is running' in second.stderr
    process.communicate("\n")
    assert json.loads(bailiff("ps", "--json").stdout) == []
    assert bailiff("kill", "live").returncode == 1
    assert bailiff("run", "--name", "live", "--", "true").returncode == 0
    assert events("live")[0]["sandbox_id"] != row["sandbox_id"]


def run_for_result(policy, work, script, *flags):
    done = run(policy, "sh", "-c", script, cwd=work, flags=["--result", "result.json", *flags])
    return done, json.loads((work / "result.json").read_text())


def test_memory_limit(work):
    script = "head -c 100M /dev/zero | tail"
    done, result = run_for_result({"limits": {"memory": "32M"}}, work, script)
    assert done.returncode == 137 and "ran out of memory at its limit of 32M" in done.stderr
    assert result["cause"] == events(done.name)[-1]["cause"] == "memory"
    assert result["resources"]["oom_kills"] >= 1
    assert 16 << 20 < result["resources"]["memory_peak_bytes"] <= 33 << 20
    assert run({}, "sh", "-c", script + " >/dev/null").returncode == 0


def test_process_limit(work):
    script = "for i in 1 2 3 4 5 6 7 8; do sleep 5 & done"
    done, result = run_for_result({"limits": {"pids": 5}}, work, script)
    assert done.returncode != 0 and result["resources"]["refused_forks"] >= 1
    assert run({}, "sh", "-c", script).returncode == 0


def test_cpu_limit(work):
    done, result = run_for_result({"limits": {"cpus": 0.1, "timeout": "3s"}}, work,
                                  "while :; do :; done")
    assert done.returncode == 124
    assert 0 < result["resources"]["cpu_ms"] < result["resources"]["wall_ms"] / 3


def test_one_size_limit_covers_all_private_directories():
    done = run({"limits": {"tmp": "1M"}}, "sh", "-c",
               "head -c 700K /dev/zero >/tmp/a && echo one && head -c 700K /dev/zero >$HOME/b")
    assert done.stdout == "one\n" and "No space left" in done.stderr


def test_result_lists_changes_with_digests(work, user):
    for name in ("edited", "removed", "read", "dir/inside", "dir/.env"):
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("old")
    give(work, user)
    policy = {"extends": "eval", "audit": {"files": "none"}}
    done, result = run_for_result(
        policy, work, "cat read /etc/fstab; printf new >made; printf er >>edited; rm removed; "
        "mv dir moved; ln -s /etc/shadow link; mkfifo fifo; echo >/tmp/x >/dev/null; "
        "ln -s /scratch/victim result.json", "--user", user, "--fail-on-deny")

    def file(change, content):
        return {"change": change, "state": "file", "mode": "0644", "size": len(content),
                "sha256": hashlib.sha256(content).hexdigest()}

    def made(state, mode):
        return {"change": "created", "state": state, "mode": mode}

    gone = {"change": "removed", "state": "removed"}
    changed = {item.pop("path").removeprefix(f"{work}/"): item for item in result["changed_files"]}
    assert changed == {
        "made": file("created", b"new"), "edited": file("modified", b"older"), "removed": gone,
        "dir": gone, "dir/inside": gone, "dir/.env": gone,
        "moved": made("directory", "0755"), "moved/inside": file("created", b"old"),
        "moved/.env": {**file("created", b"old"), "sha256": None}, "link": made("symlink", "0777"),
        "fifo": made("other", "0644"), "result.json": made("symlink", "0777")}
    assert not Path("/scratch/victim").exists()
    assert (done.returncode, result["status"], result["workload_status"]) == (123, 123, 0)
    assert (result["sandbox"], result["complete"]) == (done.name, True)
    assert result["denials"] == [{"type": "file", "action": "read", "verdict": "denied", "count": 1,
                                  "target": "/etc/fstab", "rule": "default",
                                  "allow_with": "files.read: /etc/fstab"}]


BOMB = "version: 1\nvars: {a: &a0 x}\nextends: [" + ", ".join(
    f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)) + "]\n"


@pytest.mark.parametrize("text, line, words", [
    ("version: 1\nfiles:\n  wirte: [/srv]\n", 3, 'did you mean "write"'),
    ("version: 1\nfiles:\n  read:\n    - /srv/[a\n", 4, "["),
    ("version: 1\nnetwork:\n  allow: [192.0.2.300]\n", 3, "192.0.2.300"),
    ("version: 1\nextends: [bad.yaml]\n", 2, "cycle"),
    (BOMB, 3, "aliases"),
    (f"version: 1\nfiles:\n  read: [/srv]\n  deny: ['**/*a{'?' * 24}']\n", 4, "matcher"),
], ids=["key", "pattern", "address", "cycle", "bomb", "blow-up"])
def test_bad_policy_starts_nothing(work, text, line, words):
    (work / "bad.yaml").write_text(text)
    assert run({}, "true").returncode == 0
    before = events()[-1]["seq"]
    done = bailiff("run", "-p", "bad.yaml", "--", "touch", "started", cwd=work)
    assert done.returncode == 125
    assert f"bad.yaml:{line}:" in done.stderr and words in done.stderr
    assert not (work / "started").exists()
    assert not [record for record in events() if record["seq"] > before and "sandbox" in record]


def test_home_is_never_the_implicit_working_directory():
    done = bailiff("run", "--", "echo", "started", cwd=pwd.getpwuid(0).pw_dir)
    assert (done.returncode, done.stdout) == (125, "")
    assert "--var WORKDIR=" in done.stderr


@pytest.mark.any_kernel
@pytest.mark.parametrize("folder", ["/etc", "/usr/bin"])
def test_nor_is_a_system_directory(folder):
    command, planted = ["--", "sh", "-c", "true >planted"], Path(folder, "planted")
    done = bailiff("run", *command, cwd=folder)
    assert (done.returncode, planted.exists()) == (125, False)
    assert f"--var WORKDIR={folder}" in done.stderr
    assert bailiff("run", "--var", f"WORKDIR={folder}", *command, cwd=folder).returncode == 0
    planted.unlink()


def test_times_are_of_the_operations():
    before = time.time()
    done = run({}, "true")
    times = [record["time"] for record in events(done.name)]
    assert times == sorted(times)
    assert time.strftime("%FT%T", time.gmtime(before)) <= times[0]
    assert times[-1] <= time.strftime("%FT%T", time.gmtime(time.time() + 1))
