"""Logs of made-up runs for `learn` and `replay`: a line for each operation, millions if need be."""

import json

from logbook import delimited, schema, varint

LIBRARY = "map /usr/lib/libc.so.6"
TYPES = {"exec": "exec", "map": "exec", "connect": "net", "send": "net", "accept": "net",
         "resolve": "dns", "capability": "process", "use": "process", "signal": "process"}


def raw(text):
    return text.encode(errors="surrogateescape")


def op(text, **fields):
    """`text` is "ACTION TARGET[ -> DESTINATION]", and a directory's target ends in a slash."""
    action, rest = text.split(" ", 1)
    target, _, destination = rest.partition(" -> ")
    kind = TYPES.get(action, "file")
    if kind == "net":
        fields.setdefault("protocol", "unix" if target[0] in "/@" else "tcp")
    return schema().Event(**{
        "type": kind, "action": action, "target": raw(target.rstrip("/") or "/"), "count": 1,
        "destination": raw(destination), "directory": target.endswith("/"), "rule": "default",
        "verdict": "WOULD_DENY", **fields})


def allowed(text, **fields):
    return op(text, **{"verdict": "ALLOWED", "rule": "files.write: /", **fields})


class Log:
    def __init__(self, state):
        self.state, self.seq, self.runs = state, 0, 0
        self.path = state / "log/0000000001.log"
        self.path.parent.mkdir(parents=True)
        header = schema().SegmentHeader(version=1, log_id="test", number=1, first_seq=1)
        frame = schema().Frame(header=header).SerializeToString()
        self.path.write_bytes(b"bailiff\n" + delimited(frame))

    def append(self, bodies):
        """Each is a packed Event that lacks its `seq`."""
        with self.path.open("ab") as out:
            for self.seq, body in enumerate(bodies, self.seq + 1):
                out.write(delimited(b"\x12" + delimited(b"\x08" + varint(self.seq) + body)))

    def pack(self, name, event):
        event = op(event) if isinstance(event, str) else event
        event.sandbox, event.sandbox_id = name, f"id-{self.runs}"
        return event.SerializeToString()

    def start(self, name, policy=(), labels=(), origin="run", **variables):
        pb = schema()
        self.runs += 1
        variables = {"WORKDIR": "/no/job", "USER_HOME": "/home/me", "HOME": "/run/bailiff-home",
                     "TMPDIR": "/tmp", **variables}
        self.append([self.pack(name, pb.Event(type="sandbox", action="start", start=pb.SandboxStart(
            mode="audit", origin=origin, search=["corp.test"],
            policy=json.dumps({"version": 1, **dict(policy)}).encode(),
            labels=[pb.Pair(key=key, value=raw(value)) for key, value in dict(labels).items()],
            vars=[pb.Pair(key=key, value=raw(value)) for key, value in variables.items()])))])

    def end(self, name, status=0):
        end = schema().SandboxEnd(cause="exited", status=status)
        self.append([self.pack(name, schema().Event(type="sandbox", action="end", end=end))])

    def run(self, name, *events, **start):
        self.start(name, **start)
        self.append([self.pack(name, event) for event in events])
        self.end(name)


def loss(count):
    return schema().Event(type="loss", action="lost" if count else "unknown", count=count)
