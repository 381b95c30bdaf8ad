"""Reads what a guest sends: the command's streams and the kernel's console."""

import re
from collections.abc import Callable

Sink = Callable[[bytes], object]

# The guest's virtio ports, numbered from 1.
PORTS = ("stdout", "stderr", "files")
STATUS_DIGITS = 3

# Anchored at the timestamp, so that a task's name or an audit record cannot match.
FAULTS = {
    "panicked": r"Kernel panic",
    "locked up": (
        r"(NMI )?watchdog: .*(soft lockup|hard LOCKUP)|rcu: INFO: .*stall"
        r"|INFO: task .* blocked|BUG: workqueue lockup"
    ),
    "hit a BUG": r"BUG: |kernel BUG at",
    "oopsed": r"Oops|general protection fault|.*: [0-9a-f]{4} \[#\d+\]",
}


class Port:
    """Passes a stream on, up to the marker and status with which job.sh ends it."""

    def __init__(self, sink: Sink, marker: str) -> None:
        self.status: int | None = None
        self._sink = sink
        self._marker = b"\0" + marker.encode()
        self._held = b""

    def feed(self, data: bytes) -> None:
        if self.status is not None:
            return
        data = self._held + data
        end = data.find(self._marker)
        if end >= 0:
            digits = data[end + len(self._marker):][:STATUS_DIGITS]
            if len(digits) == STATUS_DIGITS:
                self.status = int(digits)
        else:
            # Hold back only what may be the start of the marker, so that output stays live.
            end = data.rfind(b"\0")
            if end < 0 or not self._marker.startswith(data[end:]):
                end = len(data)
        self._held = data[end:]
        if end > 0:
            self._sink(data[:end])


class Console:
    """Passes the console on, and notes the first fault that the kernel reports."""

    def __init__(self, sink: Sink) -> None:
        self.fault: str | None = None
        self._sink = sink
        self._partial = b""

    def feed(self, data: bytes) -> None:
        self._sink(data.replace(b"\r", b""))
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self.fault = self.fault or _fault_in(line.decode(errors="replace"))


def _fault_in(line: str) -> str | None:
    stamped = re.search(r"\[ *\d+\.\d+\] (.*)", line)
    if stamped is not None:
        for verb, pattern in FAULTS.items():
            if re.match(pattern, stamped[1]):
                return f"the kernel {verb}: {stamped[1].strip()}"
    return None
