"""A preemptible kernel booted without `bpf` in `lsm=`, where no method is sound."""

from pathlib import Path

import pytest

from harness import SCRATCH
from hosts import assert_refuses


@pytest.mark.parametrize("setup", ["true", "umount -l /sys/kernel/security /sys/kernel/debug"])
def test_run_refuses_and_gives_the_boot_parameter(setup):
    active = Path("/sys/kernel/security/lsm").read_text()
    assert "bpf" not in active.split(",")
    assert_refuses(setup, "the preemption model is full", f"lsm={active},bpf")
    assert not Path("/sys/fs/bpf/bailiff").exists()


def test_a_list_that_lies_is_caught():
    (SCRATCH / "lsm").write_text("capability,bpf")
    assert_refuses(f"mount --bind {SCRATCH}/lsm /sys/kernel/security/lsm", "never run", "lsm=")
