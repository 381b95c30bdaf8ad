"""A kernel booted without `bpf` in `lsm=`, where LSM programs attach and never run."""

from pathlib import Path

from hosts import assert_refuses


def test_the_module_list_gives_it_away():
    active = Path("/sys/kernel/security/lsm").read_text()
    assert "bpf" not in active.split(",")
    assert_refuses("true", "attach and never run", f"lsm={active},bpf")


def test_the_self_test_catches_it_where_the_list_cannot_be_read():
    assert_refuses("umount /sys/kernel/security", "never run", "lsm=")
