"""A run's limits: the defaults, the options, and those of its caller's cgroups."""

import json
import os
from pathlib import Path

import pytest

from attached import CGROUPS, entering, remove_cgroup
from harness import SCRATCH, Worker, bailiff, events, run, serial, write_policy

pytestmark = pytest.mark.any_kernel
HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
TMP_SIZE = "result = os.statvfs('/tmp').f_blocks * os.statvfs('/tmp').f_frsize"
RESULT = SCRATCH / "limits.json"
HOG = "head -c 100M /dev/zero | tail"


def look(box, *files):
    """The size of its /tmp, and the files of its cgroup. The sandbox then ends."""
    try:
        cgroup = Path(events(box.name)[0]["cgroup"])
        return [box.do(TMP_SIZE).result, *[(cgroup / file).read_text().strip() for file in files]]
    finally:
        assert box.close() == 0


def test_defaults_are_in_force_and_stay_out_of_the_digest():
    box = Worker({}, flags=["--result", RESULT])
    tmp, memory, pids = look(box, "memory.max", "pids.max")
    assert pids == "4096"
    assert int(memory) == pytest.approx(HOST_MEMORY * 0.8, abs=2 << 20)
    assert tmp == pytest.approx(HOST_MEMORY / 4, abs=2 << 20)
    result = json.loads(RESULT.read_text())
    assert result["limits"] == {"memory_bytes": int(memory), "tmp_bytes": tmp, "pids": 4096,
                                "millicpus": None, "timeout_ms": None, "disk_bytes": None}
    checked = json.loads(bailiff("check", "--json", "--print", box.policy).stdout)
    assert "limits" not in checked["policy"]
    assert checked["policy_digest"] == result["policy_digest"]


def test_none_lifts_each_default():
    box = Worker({"limits": {"memory": "none", "pids": "none", "tmp": "none"}})
    tmp, *others = look(box, "memory.max", "memory.swap.max", "pids.max")
    assert tmp > HOST_MEMORY and others == ["max"] * 3


@pytest.mark.parametrize("script, flags, status, cause", [
    (HOG, ["--memory", "32M"], 137, "memory"),
    (f"{HOG}; true", ["--memory", "32M"], 0, "exited"),
    ("sleep 600", ["--timeout", "1s"], 124, "timeout"),
])
def test_options_beat_the_policy(script, flags, status, cause):
    done = run({"limits": {"memory": "1G", "timeout": "1h"}}, "sh", "-c", script,
               flags=[*flags, "--result", RESULT])
    result = json.loads(RESULT.read_text())
    assert (done.returncode, result["cause"]) == (status, cause)
    assert bool(result["resources"]["oom_kills"]) == (HOG in script)


def test_a_kill_for_want_of_memory_outside_its_own_limit_is_counted():
    assert run({}, "true").returncode == 0
    # The cgroup of all sandboxes stands for a host that has run out.
    (CGROUPS / "bailiff/memory.max").write_text(
        str(int((CGROUPS / "bailiff/memory.current").read_text()) + (30 << 20)))
    try:
        done = run({}, "sh", "-c", "head -c 1G /dev/zero | tail", flags=["--result", RESULT],
                   prefix=["choom", "-n", "1000", "--"])
    finally:
        (CGROUPS / "bailiff/memory.max").write_text("max")
    result = json.loads(RESULT.read_text())
    assert result["cause"] == "memory" and result["resources"]["oom_kills"]
    assert "the host ran out of memory" in done.stderr


def test_env_beats_the_policy_and_is_not_stored():
    value = "tangerine-" + "marmalade"
    done = run({"env": {"set": {"COLOUR": "red"}}}, "printenv", "COLOUR", "EMPTY",
               flags=["--env", f"COLOUR={value}=$x", "--env", "EMPTY="])
    assert done.stdout == f"{value}=$x\n\n"
    for path in Path(os.environ["BAILIFF_STATE_DIR"]).rglob("*"):
        assert not path.is_file() or value.encode() not in path.read_bytes(), path


@pytest.fixture
def job():
    """A prefix for a command in two cgroups, each the tighter in something."""
    outer = CGROUPS / f"job-{next(serial)}"
    (outer / "inner").mkdir(parents=True)
    device = os.stat("/dev/vda").st_rdev
    disk = f"{os.major(device)}:{os.minor(device)}"
    for cgroup in (CGROUPS, outer):
        (cgroup / "cgroup.subtree_control").write_text("+memory +pids +cpu +cpuset +io")
    for file, value in {
            "memory.max": "80M", "inner/memory.max": "500M", "inner/memory.high": "200M",
            "pids.max": "90", "inner/pids.max": "60", "cpu.max": "150000 100000",
            "inner/cpu.max": "90000 50000", "cpuset.cpus": "1",
            "io.max": f"{disk} rbps=9000000 wiops=900", "inner/io.max": f"{disk} wiops=500",
    }.items():
        (outer / file).write_text(value)
    yield entering(outer / "inner")
    remove_cgroup(outer)


def test_the_tightest_of_the_callers_limits_and_the_policys_apply(job):
    assert bailiff("run", "-p", write_policy({}), "--", "true").returncode == 0
    box = Worker({"limits": {"memory": "none", "pids": 50, "cpus": 2}}, prefix=job)
    _, *found, io = look(box, "memory.max", "memory.high", "pids.max", "cpu.max", "cpuset.cpus",
                         "io.max")
    assert found == [str(80 << 20), str(200 << 20), "50", "150000 100000", "1"]
    assert io.split()[1:] == ["rbps=9000000", "wbps=max", "riops=max", "wiops=500"]
    done = run({}, "sh", "-c", HOG, prefix=job, flags=["--result", RESULT])
    result = json.loads(RESULT.read_text())
    assert (done.returncode, result["cause"], result["limits"]["pids"]) == (137, "memory", 60)
