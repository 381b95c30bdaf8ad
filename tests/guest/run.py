"""The `run` command: one command in one guest, as if it ran here."""

import sys
from pathlib import Path
from typing import BinaryIO

from .host import GuestError
from .launch import Job, launch, log_tail, open_log
from .streams import Sink


def _live(stream: BinaryIO) -> Sink:
    def write(data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return write


def run(job: Job, console: Path | None) -> int:
    with open_log(console) as log:
        try:
            return launch(job, _live(sys.stdout.buffer), _live(sys.stderr.buffer), log)
        except GuestError:
            sys.stderr.write(log_tail(log))
            raise
