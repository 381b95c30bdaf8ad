"""Workloads that something other than bailiff started."""

from pathlib import Path

from harness import Worker, bailiff, serial, wait_for, write_policy

CGROUPS = Path("/sys/fs/cgroup")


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

    def __init__(self):
        self.cgroup = CGROUPS / f"job-{next(serial)}"
        (self.cgroup / "inner").mkdir(parents=True)
        super().__init__(None, prefix=entering(self.cgroup / "inner"))

    def attach(self, policy, *flags):
        self.name = f"box-{next(serial)}"
        return succeeds("attach", "-p", write_policy(policy), "--name", self.name, "--cgroup",
                        self.cgroup, *flags)

    def reload(self, policy):
        return succeeds("reload", self.name, "-p", write_policy(policy))
