"""python3 -m tests.bench.console: times `serve` over HTTP, on a log of many runs."""

import argparse
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .meter import BenchError, call, require
from .report import MIB, size, table, verdict

RECORDS_PER_RUN = 100
ROUNDS = 7
TARGET_SECONDS = 0.2
TARGET_PEAK = 100 * MIB
PATIENCE_SECONDS = 1800
# For each kind of page, what it may be asked. The table gives the slowest.
PAGES = {
    "A list": ["runs", "runs?sort=denied", "runs?sort=name&offset={middle}"],
    "A search": ["runs?label=task=task-6", "runs?label=suite=bench&denied=1", "runs?target=.netrc",
                 "runs?q=run-{middle}", "runs?q=answers", "runs?q=/usr/bin"],
    "A run's page": ["runs/bench.test/{first}", "runs/bench.test/{odd}", "runs/bench.test/{last}"],
    "Now": ["now"],
    "Runs by label": ["groups?by=task"],
    "New": ["new"],
}
TARGETED = ["A list", "A search", "A run's page"]


class Server:
    def __init__(self, pid: int, url: str) -> None:
        parts = urlsplit(url)
        require(parts.port, "serve did not start")
        self.pid, self.port, self.token = pid, parts.port, parts.fragment.removeprefix("token=")

    def get(self, path: str) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 60)) as link:
            link.request("GET", f"/api/{path}", headers={"Authorization": f"Bearer {self.token}"})
            response = link.getresponse()
            body = response.read()
        require(response.status == 200, f"/api/{path} gave {response.status}: {body[:200]!r}")
        return json.loads(body)

    def cpu(self) -> float:
        return sum(int((task / "schedstat").read_text().split()[0])
                   for task in Path(f"/proc/{self.pid}/task").iterdir()) / 1e9

    def peak(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def wait_for_index(self) -> dict[str, float]:
        began = time.monotonic()
        while "indexing" in (now := self.get("now")):
            require("error" not in now["indexing"], now["indexing"].get("error"))
            require(time.monotonic() - began < PATIENCE_SECONDS, "the index was never finished")
            time.sleep(0.1)
        return {"seconds": time.monotonic() - began, "cpu": self.cpu()}

    def timed(self, path: str) -> dict[str, Any]:
        rounds = []
        for _ in range(ROUNDS):
            began, used = time.monotonic(), self.cpu()
            self.get(path)
            rounds.append((time.monotonic() - began, self.cpu() - used))
        seconds, cpu = map(statistics.median, zip(*rounds))
        print(f"bench: /api/{path}: {seconds * 1000:.0f} ms, {cpu * 1000:.0f} ms of CPU",
              file=sys.stderr, flush=True)
        return {"path": path, "seconds": seconds, "cpu": cpu}


@contextlib.contextmanager
def serving(build: Path, state: Path, indexes: str) -> Iterator[Server]:
    command = [f"{build}/bailiff", "serve", "--listen=127.0.0.1:0", f"--state-dir={state}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, "BAILIFF_INDEX_DIR": indexes}) as process:
        assert process.stdout
        try:
            yield Server(process.pid, process.stdout.readline().strip())
        finally:
            process.terminate()


def time_pages(server: Server, runs: int) -> dict[str, Any]:
    """A quick answer counts only if it is right."""
    oldest, newest = server.get("runs?order=asc"), server.get("runs")
    odd = server.get("new")["runs"][0]
    require(newest["total"] == runs, f"{newest['total']} runs are listed, of {runs}")
    require(server.get("runs?target=.netrc")["total"] == (runs + 2) // 3, "a search is wrong")
    require((odd["sandbox"], odd["new"][0]["value"]) == (f"run-{runs // 2}", "/usr/bin/nc"),
            f"the odd run is not first, but {odd['sandbox']}")
    names = {"middle": runs // 2, "odd": odd["sandbox_id"],
             "first": oldest["runs"][0]["sandbox_id"], "last": newest["runs"][0]["sandbox_id"]}
    return {page: max((server.timed(path.format(**names)) for path in paths),
                      key=lambda figures: figures["seconds"]) for page, paths in PAGES.items()}


def measure(build: Path, parent: Path, records: int) -> dict[str, Any]:
    # Under root, the console's own user must be able to read the log and reach its index.
    with tempfile.TemporaryDirectory(prefix="bench", dir=parent) as work, \
            tempfile.TemporaryDirectory(prefix="bench", dir="/var/tmp") as indexes:
        os.chmod(indexes, 0o711)
        state, runs = Path(work, "state"), records // RECORDS_PER_RUN
        call(build / "bench/biglog", state, records, RECORDS_PER_RUN, "varied")
        call("chmod", "-R", "a+rX", state / "log")
        with serving(build, state, indexes) as server:
            figures = {"runs": runs, "records": records, "build": server.wait_for_index(),
                       "pages": time_pages(server, runs), "peak": server.peak()}
        with serving(build, state, indexes) as server:
            return {**figures, "restart": server.wait_for_index(),
                    "bytes": sum(path.stat().st_size for path in Path(indexes).glob("*/*"))}


def text(figures: dict[str, Any], targets: bool) -> str:
    rows = [[page, f"{each['seconds'] * 1000:.0f} ms", f"{each['cpu'] * 1000:.0f} ms",
             *(["200 ms", verdict(each["seconds"], TARGET_SECONDS)] if page in TARGETED
               else ["", ""])] for page, each in figures["pages"].items()]
    for name, key in (f"Building the index, of {size(figures['bytes'])}", "build"), \
            ("Starting with that index", "restart"):
        rows.append([name, *(f"{figures[key][kind]:.1f} s" for kind in ("seconds", "cpu")), "", ""])
    rows.append(["Peak memory, the building included", size(figures["peak"]), "", "100 MiB",
                 verdict(figures["peak"], TARGET_PEAK)])
    head = [f"`serve`, with {figures['runs']:,} runs and {figures['records']:,} records", "Time",
            "CPU time", "Target", ""]
    return (f"{table(head, rows, [1, 2], targets)}\nEach page's time is over HTTP: the median of "
            f"{ROUNDS}, for the slowest of the queries in `tests/bench/console.py`.\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench.console", description=__doc__)
    parser.add_argument("--build", type=lambda name: Path(name).resolve(), default="build")
    parser.add_argument("--records", type=int, default=10_000_000)
    options = parser.parse_args()
    print(text(measure(options.build, options.build / "bench", options.records), targets=True))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
