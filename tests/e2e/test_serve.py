"""The console on a live agent's log."""

import subprocess
from pathlib import Path

import pytest

from harness import SCRATCH, Worker
from serving import eventually, serving

pytestmark = pytest.mark.any_kernel


def test_without_roots_rights_it_shows_a_live_denial_and_verifies_the_run(state_dir):
    target = Path("/var/lib/console-test")
    target.write_text("kept")
    box = Worker({})
    with serving(state_dir, cwd=SCRATCH) as console:
        now = console.now()
        assert now["hosts"][0]["agent_running"] and not now["hosts"][0]["problems"]
        for thread in console.status():
            assert thread["Uid"].split() == thread["Gid"].split() == ["65525"] * 4
            assert "0" not in thread["Groups"].split() and int(thread["CapPrm"], 16) == 0
            assert (thread["NoNewPrivs"], thread["Seccomp"]) == ("1", "2")
        stream = console.stream(now["stream_id"])
        box.do(f"open('{target}', 'w')")
        denial = stream.until("denial")[-1][1]
        assert (denial["target"], denial["sandbox"]) == (str(target), box.name)
        assert box.close() == 0 and target.read_text() == "kept"
        stream.until("end")
        eventually(lambda: console.json(f"/api/runs/-/{denial['sandbox_id']}")
                   ["verification"]["state"] == "verified")
        eventually(lambda: console.json("/api/runs?target=console-test")["total"] == 1)
    assert_the_demos_copy_opens_without_root(state_dir, target, box.name)
    target.unlink()


def assert_the_demos_copy_opens_without_root(state_dir, earlier_file, name):
    copy = SCRATCH / "demo-state"
    subprocess.run([Path(__file__).parents[2] / "demo/copy_log.sh", state_dir, earlier_file, copy],
                   check=True)
    subprocess.run(["chown", "-R", "65534", copy], check=True)
    assert not (copy / "host.key").exists()
    with serving(copy, cwd=SCRATCH, user=65534, group=65534, extra_groups=[]) as console:
        assert [run["sandbox"] for run in console.now()["ended"]] == [name]
