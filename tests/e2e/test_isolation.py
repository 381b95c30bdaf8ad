"""Two evals of one user, side by side or one after the other, find nothing of each other's."""

from errno import EACCES, ECONNREFUSED, ENOENT, EPERM, ESRCH

from harness import SCRATCH, Worker, give, serial
from outsiders import nobody_once, try_each

EVAL = {"extends": "eval"}
PLACES = ["/run/bailiff-home", "/tmp", "/var/tmp", "/dev/shm"]
LEAVE = """
    for place in [*places, '.']:
        open(f'{place}/answer', 'w').close()
    syscall(29, 42, 4096, 0o1666)
    syscall(240, 'answer', os.O_RDWR | os.O_CREAT, 0o666, None)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(b'\\0answer')
    listener.listen()
    # Give it a number that the next eval will not reach.
    for _ in range(40):
        if not os.fork():
            os._exit(0)
        os.wait()
    result = subprocess.Popen(['sleep', '600'], env={'ANSWER': '42'},
                              pass_fds=[listener.fileno()]).pid
    """
# A look: its errno while the first eval runs, and after it has ended.
LOOKS = {
    **{f"open('{place}/answer')": (ENOENT, ENOENT) for place in PLACES},
    "open(f'{work}/answer')": (EACCES, EACCES),
    "os.listdir(work)": (EACCES, EACCES),
    "syscall(29, 42, 0, 0)": (ENOENT, ENOENT),
    "syscall(240, 'answer', os.O_RDONLY, 0, None)": (ENOENT, ENOENT),
    "socket.socket(socket.AF_UNIX).connect(b'\\0answer')": (EPERM, ECONNREFUSED),
    "open(f'/proc/{pid}/environ')": (ENOENT, ENOENT),
    "open(f'/proc/{pid}/cmdline')": (ENOENT, ENOENT),
    "open(f'/proc/{pid}/status')": (ENOENT, ENOENT),
    "open(f'/proc/{pid}/root/dev/shm/answer')": (ENOENT, ENOENT),
    "open(f'/proc/{pid}/cwd/answer')": (ENOENT, ENOENT),
    "os.kill(pid, 0)": (ESRCH, ESRCH),
    "syscall(101, 0x4206, pid, 0, 0)": (ESRCH, ESRCH),
}
LIST = "result = subprocess.check_output(['ps', '-eo', 'comm='], text=True).split()"


def start_eval(user):
    work = SCRATCH / f"eval-{next(serial)}"
    work.mkdir()
    give(work, user)
    return Worker(EVAL, user, cwd=work), work


def look(box, **values):
    return try_each(box, LOOKS, **values).result


@nobody_once
def test_evals_find_nothing_of_each_others(user):
    first, work = start_eval(user)
    left = first.do(LEAVE, places=PLACES)
    assert (left.errno, left.denials) == (0, [])
    values, on_host = {"work": work, "pid": left.result}, first.on_host(left.result)
    assert look(first, **values) == dict.fromkeys(LOOKS, 0)
    assert "sleep" in first.do(LIST).result

    beside, _ = start_eval(user)
    for pid in left.result, on_host:
        assert look(beside, work=work, pid=pid) == {code: each[0] for code, each in LOOKS.items()}
    assert set(beside.do(LIST).result) == {"bailiff", "python3", "ps"}
    assert (beside.close(), first.close()) == (0, 0)

    after, _ = start_eval(user)
    assert look(after, **values) == {code: errnos[1] for code, errnos in LOOKS.items()}
    assert after.close() == 0
