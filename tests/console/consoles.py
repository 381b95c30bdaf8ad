"""A running console, and the logs that it reads."""

import contextlib
import fcntl
import functools
import os
import shutil
import time
from pathlib import Path

from logbook import HOSTILE, delimited, schema
from sealed import Host, read_frames
from serving import BINARY, started

REAL_STATE = Path(os.environ.get("REAL_LOG", "build/real-log")) / "state"
SEGMENT = "log/0000000001.log"


@functools.cache
def real_frames():
    """Each frame, with its event if it has one."""
    return [(frame, schema().Event.FromString(frame.event))
            for frame in read_frames(REAL_STATE / SEGMENT)]


def real_id(name):
    return next(event.sandbox_id for _, event in real_frames() if event.sandbox == name)


def denial_of(name):
    return lambda event: event.sandbox == name and not event.quiet and \
        event.verdict == schema().DENIED


def end_of(name):
    return lambda event: event.sandbox == name and event.HasField("end")


class Replay:
    """Writes the guest's log again, byte for byte, holding its lock as the agent did."""

    def __init__(self, state):
        self.state, self.waiting = state, list(real_frames())
        (state / "log").mkdir(parents=True)
        shutil.copy(REAL_STATE / "host.pub", state)
        self.lock = os.open(state / "log", os.O_RDONLY)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        (state / SEGMENT).write_bytes(b"bailiff\n")
        self.step()

    def step(self):
        frame, event = self.waiting.pop(0)
        with open(self.state / SEGMENT, "ab") as segment:
            segment.write(delimited(frame.SerializeToString()))
        if frame.checkpoint:
            (self.state / "draft").write_bytes(frame.checkpoint)
            (self.state / "draft").rename(self.state / "checkpoint")
        return event

    def play(self, before=lambda event: False):
        while self.waiting and not before(self.waiting[0][1]):
            self.step()

    def close(self):
        os.close(self.lock)


def troubled_host(state):
    """Made-up runs, for what a guest cannot be made to do on cue."""
    host = Host(state, "troubled.test")
    host.time = time.time_ns() - 600 * 10**9
    for box in ("whole", "lossy"):
        host.start(box, labels=[{"key": "task", "value": b"sort"}])
    host.add("lossy", type="loss", action="lost", count=12, detail="the buffer was full")
    host.end("lossy", totals={"lost": 12})
    host.end("whole", totals={})
    name, path = "n" * 63, b"/" + b"w" * 3000 + HOSTILE
    host.start(name, labels=[{"key": "task", "value": path[-200:]}], command=[path, path])
    for pid in range(100, 130):
        host.decide(name, path, type="exec", action="exec", verdict="ALLOWED",
                    actor={"pid": pid, "ppid": pid - 1, "exe": path}, exec={"args": [path]})
    host.decide(name, path, actor={"pid": 129, "ppid": 128, "exe": path})
    host.end(name, totals={"allowed": 30, "denied": 1})
    host.seal()
    return host


class Console:
    """One that can be stopped, and started again on the same port with the same token."""

    def __init__(self, top, *states):
        self.token_file, self.states, self.port = top / "token", states, 0
        self.token, self.running = os.urandom(16).hex(), contextlib.ExitStack()
        self.start()

    def start(self):
        self.token_file.touch(0o600)
        self.token_file.write_text(self.token)
        server = self.running.enter_context(started(
            [BINARY, "serve", f"--listen=127.0.0.1:{self.port}", f"--token-file={self.token_file}",
             *(f"--state-dir={state}" for state in self.states)]))
        server.token = self.token
        server.now()
        self.process, self.port, self.url = server.process, server.port, server.url.rstrip("/")

    def stop(self):
        self.running.close()
