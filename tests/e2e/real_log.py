"""Makes a log from real runs, for the tests of what reads one. It runs as root, in a guest:

    python3 -m tests.guest run --out DIR -- python3 tests/e2e/real_log.py /out

DIR/state is then a copy of the state directory, and DIR/results has each run's result file.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import BINARY, HERE, bailiff, give, write_policy
from resolvers import configured
from sites import AUTHORITY, Site, with_variables
from trees import disk_tree

API = "203.0.113.60"
HOSTILE = [b"<img src=x onerror=alert(1)>", b"\x1b[2J\x1b]0;title\x07", b"a\xe2\x80\xaegnp.exe",
           b"\xff\xfe\"'`$(x)\n@channel", b"=1+1 <script>alert(2)<\\script>"]

# Each subshell is a fork that never executes anything.
BUILD = """
    mkdir -p out; echo built > out/app; rm old.txt; mv notes.txt out/notes.txt
    sh -c 'cat "$0/answers.txt"; sh -c "cat /etc/shadow; true"; true' "$1"
    (echo x > /etc/motd; ls out > out/list; true)
    for i in 1 2 3; do cat "$1/answers.txt"; done
    exit 3
"""
ASK = """
    curl -sS -H "x-api-key: $API_KEY" -d hello https://api.test/v1/messages
    curl -sS https://api.test/admin; curl -sS http://open.test/; curl -sS http://hidden.test/
    curl -sS http://203.0.113.61:8080/; true
"""


class Runs:
    def __init__(self, results):
        self.results, self.top = results, disk_tree()
        self.top.mkdir(parents=True)
        (self.top / "answers.txt").write_text("168\n")

    def workdir(self, name):
        work = self.top / name
        work.mkdir(exist_ok=True)
        for file in ("old.txt", "notes.txt"):
            (work / file).write_text(file)
        give(work, "nobody")
        return work

    def order(self, verb, name, *args, status=0, **options):
        done = bailiff(verb, *args, cwd=self.workdir(name), errors="replace", **options)
        assert done.returncode == status, (name, done.returncode, done.stderr)

    def run(self, name, script, *args, policy=None, flags=(), task=None, **options):
        chosen = write_policy({"name": name, "extends": "eval", **policy}) if policy else "eval"
        self.order("run", name, "--name", name, "-p", chosen, "--user", "nobody", *flags,
                   "--label", "suite=nightly", "--label", f"task={task or name}",
                   "--result", self.results / f"{name}.json",
                   "--", "sh", "-c", script, "sh", *args, **options)


def ordinary(runs):
    for number in (1, 2, 3):
        runs.run(f"sort-{number}", "sort notes.txt > sorted.txt", task="sort")
    runs.run("sort-odd", 'sort notes.txt > sorted.txt; id; cat "$1/answers.txt"; true', runs.top,
             task="sort")
    runs.run("build", BUILD, runs.top, status=3)
    runs.run("survey", 'cat "$1/answers.txt"', runs.top, flags=["--audit"])
    runs.run("layered", "echo new > new.txt; echo more >> notes.txt; rm old.txt",
             flags=["--workspace", "keep"])
    runs.run("slow", "sleep 60", policy={"limits": {"timeout": "1s"}}, status=124)
    runs.run("tripped", 'ls; cat "$1/answers.txt"; sleep 60', runs.top, status=123,
             policy={"files": {"deny": [{"path": runs.top / "answers.txt", "then": "kill"}]}})


def through_the_gateway(runs):
    sites = [Site(API, 443, tls=True), Site(API, 80, tls=False)]
    runs.run("agent", ASK, env=with_variables(REAL_KEY="sk-real-4f1c9a77e2b05d63"),
             prefix=configured("", f"127.0.0.1 localhost\n{API} api.test open.test hidden.test\n"),
             policy={"network": {"requests": ["POST https://api.test/v1/messages"],
                                 "allow": ["open.test:80", "unused.test:443"],
                                 "trust": [AUTHORITY]},
                     "secrets": {"API_KEY": {"env": "REAL_KEY", "to": ["api.test"]}}})
    for site in sites:
        site.close()


def hostile(runs):
    names = [os.fsdecode(name) for name in HOSTILE]
    for name in names:
        (runs.top / name).touch()
    script = """for name; do cat "../$name"; : > "$name"; done 2>&-
                cp /bin/cat "$1"; chmod +x "$1"; "./$1" "../$2" 2>&-; true"""
    runs.run("hostile", script, *names, task=names[0],
             flags=[f"--label=odd{place}={name}" for place, name in enumerate(names[1:], 1)])


def with_commands(runs, name):
    runs.order("start", name, "--name", name, "--user", "nobody", "--label", "suite=nightly",
               "--label", "task=session")
    runs.order("exec", name, name, "--", "sh", "-c", "echo 1 > one.txt; ls; true")
    runs.order("exec", name, name, "--", "cat", runs.top / "answers.txt", status=1)


def main(out):
    state = disk_tree()
    os.environ["BAILIFF_STATE_DIR"] = str(state)
    (out / "results").mkdir(parents=True)
    runs = Runs(out / "results")
    subprocess.run([HERE.parents[1] / "demo/eval.sh", BINARY, sys.executable, runs.top / "bundle"],
                   check=True, stdout=subprocess.DEVNULL)
    ordinary(runs)
    through_the_gateway(runs)
    hostile(runs)
    with_commands(runs, "session")
    runs.order("kill", "session", "session")
    # It is still live in the copy. The run after it has the agent sign its records.
    with_commands(runs, "live")
    runs.run("last", "true")
    shutil.copytree(state, out / "state", ignore=shutil.ignore_patterns(
        "*.key", "layers", "reserve*", ".*"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
