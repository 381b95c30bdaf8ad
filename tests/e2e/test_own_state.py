"""What no policy opens, nor audit mode: bailiff's state, socket, pins, processes and cgroups."""

import os
import shutil
from errno import EACCES, EPERM
from pathlib import Path

import pytest

from attached import Attachable
from harness import SCRATCH, Worker, assert_works, matches, serial, snapshot, wait_for
from outsiders import HELPERS, NAMES, Outsider, summary, try_each

STATE = Path("/disk/guarded/state")
RUN = Path("/run/bailiff")
INDEXES = Path("/var/lib/bailiff-index")
PINS = Path("/sys/fs/bpf/bailiff")
CGROUPS = Path("/sys/fs/cgroup")

EVERY_PATH = {"files": {"write": ["/"]}, "exec": {"allow": ["/"]}, "network": {"unix": ["/"]}}
EVERYTHING = {**EVERY_PATH, "process": {"allow": NAMES, "capabilities": [
    "dac_override", "dac_read_search", "fowner", "chown", "kill", "sys_ptrace", "sys_admin",
    "sys_nice", "sys_resource"]}}
BOXES = {
    "every path": (EVERY_PATH, "root"),
    "everything": (EVERYTHING, "root"),
    "everything for nobody": (EVERYTHING, "nobody"),
    "audit": ({"mode": "audit"}, "root"),
}
every_box = pytest.mark.parametrize("box", BOXES, indirect=True)
mighty_box = pytest.mark.parametrize("box", list(BOXES)[1:], indirect=True)
# Its mounts go when the operation's process does.
ASIDE = HELPERS + "syscall(272, 0x20000); mount('none', '/', None, 0x44000)\n"


@pytest.fixture(scope="module", autouse=True)
def state_dir():
    """On a disk, since only there can the kernel forget a file's parent."""
    os.environ["BAILIFF_STATE_DIR"] = str(STATE)
    return str(STATE)


@pytest.fixture
def box(workers, request):
    return workers(*BOXES[request.param])


@pytest.fixture
def control(workers):
    return workers(None, "root")


def assert_refused(box, rule, steps, start=HELPERS, **values):
    """Each step fails with the errno that it maps to, and is recorded as denied for this reason."""
    outcome = try_each(box, steps, start, **values)
    assert (outcome.errno, outcome.result) == (0, steps)
    refusals = [record for record in outcome.events
                if matches(record, {"verdict": "denied", "rule": rule})]
    assert sum(record["count"] for record in refusals) == len(steps), summary(refusals)


def assert_all_work(control, steps, start=HELPERS, **values):
    assert control.do(start + "\n".join(steps), **values).errno == 0


def failing(errno, *steps):
    return dict.fromkeys(steps, errno)


def file_steps(top):
    file, outside = f"'{top}/file'", f"'{top.parents[1]}/{top.name}'"
    return failing(
        EACCES, f"open({file})", f"open({file}, 'r+')", f"os.listdir('{top}')",
        f"os.mkdir('{top}/new')", f"os.chmod('{top}', 0o777)", f"os.chown({file}, 0, 0)",
        f"os.utime({file})", f"os.truncate({file}, 0)", f"os.link({file}, {outside})",
        f"os.rename('{top}/other', '{top}/moved')", f"os.unlink({file})")


def connect(path):
    return f"socket.socket(socket.AF_UNIX).connect('{path}')"


@every_box
def test_own_directories_and_socket_are_closed(box, control):
    # These stand beside bailiff's files, so that the control can change them.
    samples = [own / f"sample-{next(serial)}" for own in (STATE, RUN, INDEXES)]
    steps = {connect(RUN / "control"): EPERM, f"open('{next(STATE.glob('log/*.log'))}')": EACCES}
    for sample in samples:
        sample.mkdir(parents=True)
        for name in "file", "other":
            (sample / name).write_text("secret")
        steps.update(file_steps(sample))
    before = list(map(snapshot, samples))
    assert_refused(box, "own-state", steps)
    assert list(map(snapshot, samples)) == before
    assert_all_work(control, steps)
    for sample in samples:
        shutil.rmtree(sample)


@every_box
def test_state_and_pins_cannot_be_moved_or_removed(box):
    """With no control, which would end enforcement."""
    before = sorted(PINS.rglob("*"))
    assert_refused(box, "own-state", failing(
        EACCES, f"os.unlink('{PINS}/links/file_open')", f"os.mkdir('{PINS}/new')",
        *(f"os.rename('{path}', '{path}-moved')" for path in (PINS, STATE, STATE.parent))))
    assert sorted(PINS.rglob("*")) == before and STATE.exists()


@mighty_box
def test_bpf_objects_of_others_cannot_be_had(box, control):
    start = HELPERS + f"""
pin = ctypes.create_string_buffer(b'{PINS}/sandboxes')
def first(command):
    attributes = ctypes.create_string_buffer(72)
    syscall(321, command, attributes, 72)
    return struct.unpack_from('II', attributes)[1]
"""
    steps = failing(EPERM, "bpf(7, 'Q', ctypes.addressof(pin))", "bpf(13, 'I', first(11))",
                    "bpf(14, 'I', first(12))", "bpf(30, 'I', first(31))")
    assert_refused(box, "own-state", steps, start)
    assert_all_work(control, steps, start)


@mighty_box
def test_other_names_do_not_open_them(box, control):
    start = ASIDE + f"""
mount('{STATE.parent}', '/tmp', None, 0x1000)
mount('{RUN}', '/var/tmp', None, 0x1000)
mount('{PINS}', '/dev/shm', None, 0x1000)
detached = syscall(428, -100, '{STATE}', 1)
"""
    steps = {connect("/var/tmp/control"): EPERM, **failing(
        EACCES, "os.listdir('/tmp/state/log')", "os.open('log', os.O_RDONLY, dir_fd=detached)",
        "os.chroot('/tmp'); os.listdir('/state/log')")}
    assert_refused(box, "own-state", {"os.unlink('/dev/shm/links/file_open')": EACCES, **steps},
                   start)
    assert_all_work(control, steps, start)


@mighty_box
def test_a_file_handle_does_not_open_them(box, control):
    secret = STATE / f"secret-{next(serial)}"
    secret.write_text("secret")
    handle = control.do("""
        handle = ctypes.create_string_buffer(struct.pack('I', 32), 40)
        syscall(303, -100, path, handle, ctypes.create_string_buffer(8), 0)
        result = handle.raw.hex()
        # A remount empties the filesystem's cache of names.
        syscall(165, None, '/disk', None, 0x20, None)
        """, path=secret).result
    steps = {"syscall(304, os.open('/disk', os.O_RDONLY), bytes.fromhex(handle), 0)": EACCES}
    assert_refused(box, "own-state", steps, handle=handle)
    assert_all_work(control, steps, handle=handle)


@mighty_box
def test_an_overlay_does_not_open_them(box, control):
    top = Path(f"/disk/layers-{next(serial)}")
    for name in "lower", "upper", "work":
        (top / name).mkdir(parents=True)

    def overlay(lower):
        return f"mount('none', '/tmp', 'overlay', 0, 'lowerdir={lower}:{top}/lower')"

    steps = failing(EPERM, *map(overlay, (STATE, STATE / "log", STATE.parent, RUN, PINS)),
                    f"new = syscall(430, 'overlay', 0); syscall(431, new, 1, 'lowerdir', "
                    f"'{STATE}:{top}/lower', 0); syscall(431, new, 6, None, None, 0)")
    upper = (f"mount('none', '/tmp', 'overlay', 0, "
             f"'lowerdir={top}/lower,upperdir={STATE}/log,workdir={top}/work')")
    assert_refused(box, "own-state", {**steps, upper: EPERM}, ASIDE)
    assert_all_work(control, steps, ASIDE)
    assert_all_work(box, [overlay(top / "upper")], ASIDE)


def test_the_pins_cannot_be_unmounted(workers):
    """Audit mode lets a workload into the host's mount namespace, where a service is anyway."""
    box, place = workers(*BOXES["audit"]), SCRATCH / f"mounted-{next(serial)}"
    place.mkdir()
    unmount = "syscall(166, '/sys/fs/bpf', 0)"
    with Outsider("root", box.pid) as outsider:
        join = HELPERS + f"syscall(308, os.open('/proc/{outsider.pid}/ns/mnt', os.O_RDONLY), 0)\n"
        assert_refused(box, "own-state", failing(EPERM, unmount, "syscall(166, '/sys', 2)"), join)
        assert_all_work(box, [f"mount('none', '{place}', 'tmpfs'); syscall(166, '{place}', 0)"],
                        join)
    assert_refused(box, "own-state", {
        # A shared mount's peer may be the host's.
        f"mount('', '/sys', None, 1 << 20); {unmount}": EPERM,
        # The mounts on a directory go with it, in every namespace.
        "mount('', '/sys', None, 1 << 18); syscall(166, '/sys', 2); os.rmdir('/sys')": EACCES,
        "mount('/', '/tmp', None, 0x1000); os.rename('/tmp/sys', '/tmp/other')": EACCES}, ASIDE)
    assert (PINS / "links/file_open").exists()


def reaching(pid):
    return failing(EPERM, f"os.kill({pid}, signal.SIGCONT)", f"syscall(101, 0x4206, {pid}, 0, 0)",
                   f"syscall(438, os.pidfd_open({pid}), 0, 0)", f"count_time({pid})",
                   f"os.setpriority(os.PRIO_PROCESS, {pid}, 0)",
                   f"syscall(302, {pid}, 4, bytes(16), None)",
                   f"syscall(308, os.pidfd_open({pid}), 0x20000)") | failing(
        EACCES, f"open('/proc/{pid}/mem')", f"os.stat('/proc/{pid}/fd/0')")


AS_MIGHTY_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *(
    f"--{kind}-caps=" + ",".join(f"+{name}" for name in [
        *EVERYTHING["process"]["capabilities"], "perfmon", "sys_chroot"])
    for kind in ("inh", "ambient"))]


@pytest.mark.parametrize("kind", list(BOXES)[1:])
def test_bailiffs_processes_cannot_be_reached(workers, kind):
    """Under `run` only the first process has a number. An attached workload can name them all."""
    policy, user = BOXES[kind]
    box = workers(policy, user)
    assert_refused(box, "foreign-process", reaching(1))
    agent_and_workers = (CGROUPS / "bailiff/agent/cgroup.procs").read_text().split()
    assert len(agent_and_workers) == 3
    job = Attachable(AS_MIGHTY_NOBODY if user == "nobody" else [])
    job.attach(policy)
    try:
        for pid in (*agent_and_workers, box.process.pid, box.first):
            assert_refused(job, "foreign-process", reaching(pid))
    finally:
        job.remove()


@pytest.mark.parametrize("box", ["everything", "everything for nobody"], indirect=True)
def test_no_capability_reaches_an_outsider(box):
    with Outsider("daemon", box.pid) as outsider:
        before = outsider.state()
        assert_refused(box, "foreign-process", reaching(outsider.pid))
        assert outsider.state() == before


def test_audit_mode_records_the_rest_and_lets_it_happen(workers):
    box = workers(*BOXES["audit"])
    with Outsider("root", box.pid) as outsider:
        outcome = box.do("os.kill(pid, 10); os.chroot('/'); os.setuid(1)", pid=outsider.pid)
        assert (outcome.errno, outsider.signalled) == (0, True)
    assert {record["verdict"] for record in outcome.denials} == {"would-deny"}
    assert [record["target"] for record in outcome.denials] == [str(outsider.pid), "chroot",
                                                                "setuid"]


@pytest.fixture(scope="module")
def elsewhere():
    path = CGROUPS / "elsewhere"
    path.mkdir()
    yield path
    path.rmdir()


def cgroup_of(pid):
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().split("0::/")[1].strip()


def move(cgroup):
    return f"os.write(os.open('{cgroup}/cgroup.procs', os.O_WRONLY), b'0')"


@every_box
def test_no_process_leaves_its_cgroup(box, control, elsewhere):
    own = cgroup_of(box.pid)
    steps = {f"clone3(1 << 33, os.open('{elsewhere}', os.O_PATH))": EPERM, **failing(
        EACCES, move(elsewhere), move(CGROUPS), f"os.mkdir('{own}/child'); os.rmdir('{own}/child')",
        f"os.open('{own}/cgroup.threads', os.O_WRONLY)",
        f"os.open('{own.parent}/agent/cgroup.freeze', os.O_WRONLY)")}
    assert_refused(box, "cgroup", steps)
    assert not (elsewhere / "cgroup.procs").read_text() and not (own / "child").exists()
    assert_all_work(control, steps)


@mighty_box
def test_a_new_mount_of_the_cgroups_is_no_way_out(box, control, elsewhere):
    start, steps = ASIDE + "mount('none', '/tmp', 'cgroup2')\n", {move("/tmp/elsewhere"): EACCES}
    assert_refused(box, "cgroup", steps, start)
    assert_all_work(control, steps, start)


DAEMON = """
    reader, writer = os.pipe()
    if not os.fork():
        os.setsid()
        if not os.fork():
            while os.getppid() == os.getsid(0):
                time.sleep(0.01)
            refused = libc.open(b'/etc/fstab', 0) < 0 and ctypes.get_errno()
            os.write(writer, struct.pack('ii', os.getpid(), refused))
            time.sleep(600)
        os._exit(0)
    result = struct.unpack('ii', os.read(reader, 8))
    """


def test_daemons_and_child_cgroups_stay_confined_and_end_with_the_sandbox(user):
    box = Worker({}, user)
    first, pids, on_host = box.pid, [], []
    own = cgroup_of(first)
    # Deeper than a sandbox's own cgroup may lie.
    for cgroup in own, own.joinpath(*"abcdefghijklmnopqrst"):
        cgroup.mkdir(parents=True, exist_ok=True)
        (cgroup / "cgroup.procs").write_text(str(first))
        outcome = box.do(DAEMON)
        pid, errno = outcome.result
        assert errno == EACCES
        on_host.append(box.on_host(pid))
        assert [(d["pid"], d["target"]) for d in outcome.denials] == [(on_host[-1], "/etc/fstab")]
        pids.append(pid)
    assert_works(box, "for pid in pids: os.kill(pid, signal.SIGCONT)", pids=pids)
    assert box.close() == 0
    assert not own.exists()
    wait_for(lambda: not any(Path(f"/proc/{pid}").exists() for pid in on_host))
