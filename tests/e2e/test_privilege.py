"""Capabilities, and the parts of the kernel that only a name under process.allow opens."""

import lzma
import os
from errno import EACCES, ENOKEY, EPERM, EPROTONOSUPPORT
from pathlib import Path

import pytest

from harness import (SCRATCH, TREES, Worker, assert_denied, assert_works, denials, matches, serial,
                     snapshot)
from outsiders import HELPERS, NAMES, Outsider, assert_each_denied, do_each, setting, summary

MODULE = SCRATCH / "nls_cp737.ko"
FILES = {"write": [TREES, "/proc/self"], "read": [MODULE]}
DEFAULT = {"files": FILES}
NAMED = {"files": FILES, "process": {"allow": NAMES}}

# Name: the errno, and a use.
CAPABILITIES = {
    "chown": (EPERM, "os.chown(f'{dir}/file', 1, 1)"),
    "fowner": (EPERM, "os.chmod(f'{dir}/theirs', 0o600)"),
    "setuid": (EPERM, "os.setuid(1)"),
    "setgid": (EPERM, "os.setgid(1)"),
    "setpcap": (EPERM, "syscall(157, 24, 5, 0, 0, 0)"),
    "net_bind_service": (EACCES, "socket.socket().bind(('127.0.0.1', 81))"),
    "net_admin": (EPERM, "socket.socket().setsockopt(socket.SOL_SOCKET, 33, 4096)"),
    "sys_admin": (EPERM, "syscall(171, dir[-16:], 16)"),
    # A PID namespace has no harmless command, so this passes the check and then gets EINVAL.
    "sys_boot": (EPERM, "libc.syscall(169, 0, 0, 0, 0); "
                        "checked(-(ctypes.get_errno() != errno.EINVAL))"),
    "sys_nice": (EACCES, "os.setpriority(os.PRIO_PROCESS, 0, -1)"),
    "sys_pacct": (EPERM, "syscall(163, None)"),
    "sys_rawio": (EPERM, "syscall(173, 0x80, 1, 1)"),
    "sys_resource": (EPERM, "for n in 9, 99: syscall(160, 7, struct.pack('QQ', n, n))"),
    "sys_time": (EPERM, "syscall(164, None, None)"),
    "syslog": (EPERM, "syscall(103, 10, None, 0)"),
}
CAPABLE = {"files": FILES, "process": {"capabilities": [*CAPABILITIES, "dac_override"],
                                       "deny_syscalls": ["getpgid", "getgroups"]}}

NAMESPACES = {"mnt": 0x20000, "cgroup": 0x2000000, "uts": 0x4000000, "ipc": 0x8000000,
              "pid": 0x20000000, "net": 0x40000000, "time": 0x80}
PIVOT = "libc.syscall(155, b'/', b'/'); checked(-(ctypes.get_errno() != errno.EBUSY))"
# A call: its name, and a use that needs nothing but the name.
FOR_ANYONE = {
    "unshare user": ("user-namespaces", "syscall(272, 0x10000000)"),
    "clone user": ("user-namespaces", "clone3(0x10000000)"),
    "bpf": ("bpf", "bpf(0, 'IIII', 2, 4, 4, 1)"),
    "perf_event_open": ("perf", "count_time(0)"),
    "add_key": ("keyrings", "syscall(248, 'user', 'test', 'secret', 6, -2)"),
}
FOR_ROOT = {
    **{f"unshare {kind}": ("namespaces", f"syscall(272, {flag})")
       for kind, flag in NAMESPACES.items()},
    "32-bit unshare": ("namespaces", "call32(310, 0x4000000)"),
    "clone": ("namespaces", "syscall(56, 0x4000011, 0) or libc._exit(0)"),
    "clone3": ("namespaces", "clone3(0x80)"),
    "setns": ("namespaces", "syscall(308, os.open('/proc/self/ns/mnt', os.O_RDONLY), 0)"),
    "mount": ("mount", "mount('none', dir, 'tmpfs')"),
    "bind": ("mount", "mount('/etc', dir, None, 0x1000)"),
    "umount": ("mount", "syscall(166, '/sys/kernel/tracing', 0)"),
    "fsopen": ("mount", "syscall(430, 'tmpfs', 0)"),
    "fspick": ("mount", "syscall(433, -100, '/scratch', 0)"),
    "open_tree": ("mount", "syscall(428, -100, dir, 1)"),
    "mount_setattr": ("mount", "syscall(442, -100, '/scratch', 0, struct.pack('Q24x', 2), 32)"),
    "pivot_root": ("mount", PIVOT),
    "chroot": ("chroot", "os.chroot(dir)"),
    "modules": ("modules", f"syscall(313, os.open('{MODULE}', os.O_RDONLY), '', 0); "
                           f"syscall(176, '{MODULE.stem}', 0)"),
}


@pytest.fixture(scope="module", autouse=True)
def permissive_host():
    """So that what refuses an ordinary user is bailiff."""
    packed, = Path("/lib/modules", os.uname().release, "kernel/fs/nls").glob(f"{MODULE.name}*")
    unpack = lzma.decompress if packed.suffix == ".xz" else bytes
    MODULE.write_bytes(unpack(packed.read_bytes()))
    with setting("kernel/unprivileged_bpf_disabled", 0), setting("kernel/perf_event_paranoid", 2):
        yield


@pytest.fixture
def control(workers):
    """Root with no sandbox, and with mounts and host names of its own to change."""
    return workers(None, "root", prefix=["unshare", "--mount", "--uts"])


def make_dir(user="root"):
    top = TREES / f"privilege-{next(serial)}"
    top.mkdir(parents=True)
    for name, owner in ("file", 0 if user == "root" else 65534), ("theirs", 2):
        (top / name).touch(0o400)
        os.chown(top / name, owner, owner)
    return top


def host_state(box, top):
    """What any of these calls could change."""
    mounts = Path(f"/proc/{box.pid}/mountinfo")
    return lambda: (snapshot(top), mounts.read_text(), Path("/proc/modules").read_text(),
                    Path("/proc/sys/kernel/domainname").read_text())


def used(outcome, action, rule):
    return {record["target"] for record in outcome.events
            if matches(record, {"action": action, "verdict": "allowed", "rule": rule})}


def test_root_has_no_capability(workers, control):
    def refusal(name):
        return {"type": "process", "action": "capability", "target": name, "rule": "default"}

    box, top = workers(DEFAULT, "root"), make_dir()
    cases = {name: (code, errno, refusal(name)) for name, (errno, code) in CAPABILITIES.items()}
    # These two pass other hooks than the rest.
    cases["groups"] = ("os.setgroups([1])", EPERM, refusal("setgid"))
    cases["low address"] = ("syscall(9, 4096, 4096, 3, 0x32, -1, 0)", EPERM, refusal("sys_rawio"))
    assert_each_denied(box, control, cases, host_state(box, top), dir=top)


def test_file_modes_hold_for_root(workers, control):
    top = make_dir()
    event = {"action": "capability", "target": "dac_override", "quiet": True}
    code = "open(f'{dir}/theirs', 'w').write('x')"
    assert_denied(workers(DEFAULT, "root"), control, code, EACCES, event, top, dir=top)
    assert_works(workers(CAPABLE, "root"), code, dir=top)


def test_an_ordinary_user_holds_no_capability_and_gains_none(workers):
    status = workers(DEFAULT, "nobody").do("result = open('/proc/self/status').read()").result
    fields = dict(line.split(":\t") for line in status.splitlines())
    assert {int(fields[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert fields["NoNewPrivs"] == "1"


def test_named_capabilities_work_and_their_use_is_recorded(workers, user):
    with setting("kernel/domainname", "before"):
        outcome = do_each(workers(CAPABLE, user), (code for _, code in CAPABILITIES.values()),
                          dir=make_dir(user))
    assert (outcome.errnos, outcome.denials) == ([0] * len(CAPABILITIES), [])
    assert used(outcome, "capability", "process.capabilities") >= set(CAPABILITIES)


def test_the_kernels_log_is_closed_where_the_host_opens_it(workers, bare, user):
    with setting("kernel/dmesg_restrict", 0):
        assert_denied(workers(DEFAULT, user), bare, CAPABILITIES["syslog"][1], EPERM,
                      {"action": "capability", "target": "syslog"}, make_dir())


def assert_need_names(box, bare, calls):
    top = make_dir()
    cases = {call: (code, EPERM, {"type": "process", "action": "use", "target": name,
                                  "rule": "default"}) for call, (name, code) in calls.items()}
    assert_each_denied(box, bare, cases, host_state(box, top), dir=top)


def test_what_any_user_could_do_needs_its_name(workers, bare, user):
    assert_need_names(workers(DEFAULT, user), bare, FOR_ANYONE)


def test_what_root_could_do_needs_its_name(workers, control):
    assert_need_names(workers(DEFAULT, "root"), control, FOR_ROOT)


def test_an_ordinary_user_is_refused_what_root_could_do(workers):
    """The kernel refuses most of these itself, before any hook."""
    outcome = do_each(workers(DEFAULT, "nobody"), (code for _, code in FOR_ROOT.values()),
                      dir=make_dir("nobody"))
    assert outcome.errnos == [EPERM] * len(FOR_ROOT)
    assert {call: [record["target"] for record in outcome.denials if record["pid"] == pid]
            for call, pid in zip(FOR_ROOT, outcome.pids)} == {
        call: [name] * (name != "modules") for call, (name, _) in FOR_ROOT.items()}


def test_no_capability_stands_in_for_a_name(workers, user):
    calls = [*FOR_ANYONE.values(), *(FOR_ROOT[call] for call in ("unshare mnt", "mount", "fsopen"))]
    outcome = do_each(workers(CAPABLE, user), (code for _, code in calls), dir=make_dir())
    assert outcome.errnos == [EPERM] * len(calls)
    assert {record["target"] for record in outcome.denials} == {name for name, _ in calls}


def test_names_open_their_calls_and_their_use_is_recorded(workers, user):
    calls = [*FOR_ANYONE.values(), *(call for call in FOR_ROOT.values()
                                     if user == "root" or call[0] in ("chroot", "modules"))]
    outcome = do_each(workers(NAMED, user), (code for _, code in calls), dir=make_dir())
    assert (outcome.errnos, outcome.denials) == ([0] * len(calls), [])
    assert used(outcome, "use", "process.allow") == {name for name, _ in calls}


@pytest.mark.any_kernel
@pytest.mark.parametrize("name", sorted({name for name, _ in [*FOR_ANYONE.values(),
                                                              *FOR_ROOT.values()]}))
def test_a_name_opens_nothing_else(name):
    calls = dict([*reversed(FOR_ROOT.values()), *FOR_ANYONE.values(),
                  ("sys_admin", CAPABILITIES["sys_admin"][1])])
    box = Worker({"files": FILES, "process": {"allow": [name]}})
    errnos = do_each(box, calls.values(), dir=make_dir()).errnos
    assert dict(zip(calls, errnos)) == {other: 0 if other == name else EPERM for other in calls}
    assert box.close() == 0


def test_a_nested_sandbox_works_and_its_capabilities_stop_at_its_namespace(workers, user):
    outcome = workers(NAMED, user).do(HELPERS + """
uid, gid = os.getuid(), os.getgid()
syscall(272, 0x10000000 | 0x20000 | 0x4000000)
for name, text in ('setgroups', 'deny'), ('uid_map', f'0 {uid} 1'), ('gid_map', f'0 {gid} 1'):
    os.write(os.open(f'/proc/self/{name}', os.O_WRONLY), text.encode())
socket.sethostname('nested')
mount('none', '/tmp', 'tmpfs')
os.chdir('/tmp')
syscall(155, '.', '.')
syscall(166, '.', 2)
result = os.listdir('/')
syscall(164, None, None)
""")
    assert (outcome.result, outcome.errno, outcome.denials) == ([], EPERM, [])


def test_a_users_keys_are_closed(workers, bare, user):
    key = bare.do("result = syscall(248, 'user', 'theirs', 'secret', 6, -4); "
                  "syscall(250, 5, result, 0x3f3f0000)").result
    read = "text = ctypes.create_string_buffer(9); syscall(250, 11, key, text, 9)"
    update = "syscall(250, 2, key, 'other', 5)"
    outcome = do_each(workers(DEFAULT, user), [read, update], key=key)
    assert outcome.errnos == [ENOKEY, EPERM]
    # One call looks at each keyring that might hold the key.
    assert set(summary(outcome.denials)) == {("use", "keyrings", "default")}
    assert bare.do(f"{read}; result = text.value.decode(); {update}", key=key).result == "secret"
    assert bare.do(f"{read}; result = text.value.decode()", key=key).result == "other"


def test_the_kernel_loads_no_module_for_a_workload(workers, user):
    outcome = workers(DEFAULT, user).do("socket.socket(socket.AF_INET, socket.SOCK_DGRAM, 58)")
    assert (outcome.errno, outcome.denials) == (EPROTONOSUPPORT, [])
    assert "net-pf-2-proto-58" in [record.get("detail") for record in denials(outcome.events, True)
                                   if record["target"] == "modules"]


def test_perf_samples_only_the_sandbox(workers, control, user):
    box = workers(NAMED, user)
    with Outsider(user, box.pid) as outsider:
        assert_each_denied(box, control, {
            "an outsider": ("count_time(pid)", EPERM, {"action": "ptrace",
                                                       "target": str(outsider.pid)}),
            "a CPU": ("count_time(-1, 0)", EPERM, {"action": "capability", "target": "sys_admin"}),
        }, outsider.state, pid=outsider.pid)
    assert_works(box, HELPERS + "count_time(0, inherit=1); count_time(os.getppid()); clone3(0)")


def test_perf_needs_sys_admin_where_the_host_keeps_it_for_root(workers, control):
    with setting("kernel/perf_event_paranoid", 3):
        assert_denied(workers(NAMED, "root"), control, HELPERS + "count_time(0)", EACCES,
                      {"action": "capability", "target": "sys_admin"}, make_dir())


def test_system_calls_newer_than_libseccomp_can_be_listed(workers, bare, user):
    names = ["cachestat", "mseal", "fchroot", "seccomp"]
    box = workers({"process": {"deny_syscalls": names}}, user)
    calls = ["syscall(451, -1, 0, 0, 0)", "syscall(462, 0, 0, 0)", "call32(462)",
             "syscall(472, -1, 0)"]
    outcome = do_each(box, [*calls, "os.getsid(0)"])
    assert outcome.errnos == [EPERM] * len(calls) + [0]
    assert summary(outcome.denials) == [("syscall", name, "process.deny_syscalls")
                                        for name in ("cachestat", "mseal", "mseal", "fchroot")]
    # A kernel that lacks a call says ENOSYS.
    assert EPERM not in do_each(bare, calls).errnos


def test_listed_system_calls_fail_by_either_convention(workers, bare, user):
    calls = ["os.getpgid(0)", "call32(132)", "os.getgroups()", "call32(80)", "call32(205)"]
    outcome = do_each(workers(CAPABLE, user), [*calls, "os.getsid(0)", "call32(147)"])
    assert outcome.errnos == [EPERM] * len(calls) + [0, 0]
    assert summary(outcome.denials) == [
        ("syscall", name, "process.deny_syscalls")
        for name in ("getpgid", "getpgid", "getgroups", "getgroups", "getgroups32")]
    assert do_each(bare, calls).errnos == [0] * len(calls)
