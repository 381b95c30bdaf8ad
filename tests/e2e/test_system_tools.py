"""Tools that try a netlink request unasked, and do without it."""

from errno import EPROTONOSUPPORT

import pytest

from harness import assert_denied, bailiff, denials, events, run, serial
from outsiders import summary


def test_the_audit_socket_fails_as_on_a_kernel_that_has_none(workers, bare, user, tree):
    assert_denied(workers({}, user), bare, "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9)",
                  EPROTONOSUPPORT, {"action": "socket", "target": "netlink/raw/9", "quiet": True},
                  tree)


@pytest.mark.any_kernel
def test_useradd_and_su_work_in_a_container():
    name = f"user{next(serial)}"
    done = bailiff("run", "-p", "container", "--", "sh", "-ec",
                   f"useradd {name}; su {name} -c 'id -un'; userdel {name}")
    assert (done.returncode, done.stdout) == (0, f"{name}\n"), done.stderr


@pytest.mark.any_kernel
def test_ip_link_is_flagged_only_for_a_change():
    done = run({"files": {"read": ["/etc/iproute2"]}}, "sh", "-c",
               "ip link show lo && exec ip link set lo mtu 2000")
    assert done.returncode == 2 and "LOOPBACK" in done.stdout, done.stderr
    records = events(done.name)
    assert set(summary(denials(records))) == {("capability", "net_admin", "default")}
    assert {record["pid"] for record in denials(records)} == {records[0]["pid"]}
