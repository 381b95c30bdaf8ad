"""Workloads that something other than bailiff started."""

import contextlib
from pathlib import Path

from harness import Worker, bailiff, events, serial, wait_for, write_policy

CGROUPS = Path("/sys/fs/cgroup")

PROWL = """
    result = {"opened": 0, "denied": 0}
    while True:
        open(f"{tree}/ro/file").close()
        try:
            open(f"{tree}/no/file")
            result["opened"] += 1
        except PermissionError:
            result["denied"] += 1
        if os.path.exists(f"{tree}/stop"):
            break
        time.sleep(0.03)
"""


@contextlib.contextmanager
def prowling(tree, bare, *workers):
    """All through the block, the workers open an allowed file and are denied a forbidden one.

    Yields a list, which then gets their outcomes. `bare` shows that it opens without a policy.
    """
    outcomes = []
    for worker in workers:
        worker.begin(PROWL, tree=tree, seconds=1200)
    try:
        # Each has then been round once, and all that it has yet to record is denials.
        wait_for(lambda: all(f"{tree}/no/file" in [each.get("target") for each in events(box.name)]
                             for box in workers))
        yield outcomes
    finally:
        (tree / "stop").touch()
        outcomes += [worker.end() for worker in workers]
    for outcome in outcomes:
        assert (outcome.errno, outcome.result["opened"]) == (0, 0) and outcome.result["denied"] > 1
    control = bare.do(PROWL, tree=tree)
    assert (control.errno, control.result) == (0, {"opened": 1, "denied": 0})


def entering(cgroup):
    """A prefix for a command that is to run in the cgroup."""
    return ["sh", "-ec", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh"]


def succeeds(*args, **options):
    done = bailiff(*args, **options)
    assert done.returncode == 0, done.stderr
    return done


def remove_cgroup(cgroup):
    (cgroup / "cgroup.kill").write_text("1")
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    for each in sorted((path for path in cgroup.rglob("*") if path.is_dir()), reverse=True):
        each.rmdir()
    cgroup.rmdir()


class Attachable(Worker):
    """A worker in a cgroup of its own. While it is attached, it goes by its sandbox's name."""

    def __init__(self, prefix=(), **options):
        self.cgroup = CGROUPS / f"job-{next(serial)}"
        (self.cgroup / "inner").mkdir(parents=True)
        super().__init__(None, prefix=[*entering(self.cgroup / "inner"), *prefix], **options)

    def attach(self, policy, *flags):
        self.name = f"box-{next(serial)}"
        return succeeds("attach", "-p", write_policy(policy), "--name", self.name, "--cgroup",
                        self.cgroup, *flags)

    def remove(self):
        """Ends the worker, and waits until its sandbox has ended too."""
        self.close()
        remove_cgroup(self.cgroup)
        wait_for(lambda: events(self.name)[-1]["action"] == "end")

    def reload(self, policy):
        return succeeds("reload", self.name, "-p", write_policy(policy))
