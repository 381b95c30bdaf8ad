"""Writes logs from the schema alone, a record at a time, as an agent would."""

import functools
import importlib.util
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOSTILE = b'\xff\n"\'\\\x1b[2J<b>&\x7f\xc2\x9b\xe2\x80\xae\xf3\xa0\x80\x81\x00 rule=x'


@functools.cache
def schema():
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(["protoc", "-I.", f"--python_out={out}", "event.proto"],
                       cwd=ROOT / "schemas", check=True)
        spec = importlib.util.spec_from_file_location("event_pb2", f"{out}/event_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def delimited(data):
    return varint(len(data)) + data


class Log:
    """The hashes in its headers are not real ones: only `verify` looks at those."""

    def __init__(self, state, log_id="loga", host="a.test"):
        self.pb, self.state, self.log_id, self.host = schema(), Path(state), log_id, host
        self.number = self.seq = 0
        self.live, self.index = {}, None
        (self.state / "log").mkdir(parents=True)
        self.rotate()

    def path(self, number=None):
        return self.state / f"log/{number or self.number:010}.log"

    def rotate(self, compress=False):
        self.number += 1
        header = self.pb.SegmentHeader(
            version=1, log_id=self.log_id, number=self.number, first_seq=self.seq + 1,
            frontier=[bytes(32)] * bin(self.seq).count("1"), live=self.live.values(),
            previous=self.index)
        draft = self.state / "log/draft"
        frame = self.pb.Frame(header=header).SerializeToString()
        draft.write_bytes(b"bailiff\n" + delimited(frame))
        draft.rename(self.path())
        self.index = self.pb.SegmentIndex()
        if compress:
            subprocess.run(["zstd", "-q", "--rm", self.path(self.number - 1)], check=True)

    def frame(self, **kind):
        with open(self.path(), "ab") as segment:
            segment.write(delimited(self.pb.Frame(**kind).SerializeToString()))

    def add(self, sandbox_id="", **fields):
        self.seq += 1
        event = self.pb.Event(**{"seq": self.seq, "time": time.time_ns(), **fields})
        live = self.live.get(sandbox_id)
        event.sandbox_id = sandbox_id
        if live:
            event.sandbox = live.start.sandbox
            live.totals.denied += event.count * (event.verdict == self.pb.DENIED)
        self.index.latest = max(self.index.latest, event.time)
        self.frame(event=event.SerializeToString())
        return event

    def agent(self, action="start"):
        self.add(type="agent", action=action, agent={"host": self.host, "pid": 1})

    def start(self, name, sandbox_id=None, mode="enforce", policy="eval", labels=None, **fields):
        sandbox_id = sandbox_id or f"{name}-id"
        pairs = [{"key": key, "value": value} for key, value in (labels or {}).items()]
        start = {"policy_name": policy, "mode": mode, "labels": pairs, "host": self.host,
                 "policy": b'{"files": {"read": ["/usr"]}, "none": null, "cpus": 0.5, "x": []}'}
        event = self.add(sandbox_id, type="sandbox", action="start", sandbox=name, start=start,
                         **fields)
        self.live[sandbox_id] = self.pb.LiveSandbox(start=event, totals={})
        self.index.started.extend([name, sandbox_id])
        return sandbox_id

    def decide(self, sandbox_id, target, verdict="DENIED", **fields):
        usual = {"type": "file", "action": "read", "count": 1, "rule": "default",
                 "actor": {"pid": 7, "ppid": 6, "uid": 1000, "exe": b"/usr/bin/cat"}}
        target = target if isinstance(target, bytes) else target.encode()
        return self.add(sandbox_id, target=target, verdict=verdict, **{**usual, **fields})

    def end(self, sandbox_id, **fields):
        self.add(sandbox_id, type="sandbox", action="end", end={"cause": "exited"}, **fields)
        del self.live[sandbox_id]
