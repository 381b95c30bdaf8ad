"""python3 -m tests.bench {guest,host}: measures, prints the tables and writes them as JSON."""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import supplies
from .enforcers import AppArmor, Auditd, Bailiff, Bare, Bubblewrap, Landlock
from .engines import Docker, Runc, libraries_of
from .ground import CHECKOUT, Ground
from .jobs import JOBS
from .meter import TRUE, BenchError, Meter, call, require
from .report import Report, publish
from .rows import ROWS, measure

# In this order, because the kernel's audit, once started, slows every later process.
ENFORCERS = [Bare, Landlock, Bubblewrap, Bailiff, Runc, Docker, AppArmor, Auditd]
PAGE = CHECKOUT / "docs/performance.md"
CHART = CHECKOUT / "docs/performance.svg"
# As deep as a login under systemd.
GUEST_CGROUP = Path("/sys/fs/cgroup/user.slice/user-0.slice/session-1.scope")
# Rows that are judged by the bare figures of another.
NEEDS = {"rules": ["open"], "sandboxes": ["open", "outsider"], "tool": ["open", "exec", "stream"]}


def say(message):
    print(f"bench: {message}", file=sys.stderr, flush=True)


def measure_all(options, counting):
    require(os.geteuid() == 0, "the benchmark needs root")
    require(Path("/proc/schedstat").exists(), "the kernel lacks CONFIG_SCHEDSTATS")
    Bailiff.check_unused()
    # Every enforcer's worker is root, where `run` would give its own to whoever ran sudo.
    os.environ.pop("SUDO_UID", None)
    meter = Meter(counting)
    cgroup = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    about = {"unit": "instructions" if counting else "nanoseconds", "kernel": os.uname().release,
             "outsider_depth": cgroup.rstrip("/").count("/"), "left_out": {}}
    figures = {}
    if "tests" in options.rows and not importlib.util.find_spec("pytest"):
        about["left_out"]["the test run"] = "pytest is not installed"
        options.rows = [row for row in options.rows if row != "tests"]
    with Ground(options.build, counting) as ground:
        for kind in ENFORCERS:
            enforcer, rows = kind(ground), set(options.rows)
            if kind is Bare:
                rows.update(*(NEEDS.get(row, []) for row in options.rows))
            elif kind.name.lower() not in options.enforcers:
                continue
            if lack := enforcer.lack():
                about["left_out"][kind.name] = lack
                continue
            for row, found in measure(enforcer, meter, rows):
                figures.setdefault(kind.name, {}).update(found)
                say(f"{kind.name}, {row}: " + " ".join(f"{value:,.0f}" for value in found.values()))
    return {"about": about, "figures": figures}


def bring_in(*programs):
    """Has the overlay copy them into memory. Each open would otherwise go out to the host."""
    libraries = libraries_of(*programs)
    for path in {*programs, *libraries, *Path("/etc").glob("ld.so.cache"), "/etc/passwd",
                 "/etc/group", "/etc/nsswitch.conf"}:
        os.utime(path)


def inside(options):
    """What `guest` runs in the guest, whose root is a throwaway overlay."""
    require("BAILIFF_GUEST" in os.environ, "`inside` is for the guest alone")
    for folder in ("sbin", "lib", "usr/bin", "usr/sbin", "usr/lib"):
        if (source := options.build / "bench/peers" / folder).exists():
            call("cp", "-an", f"{source}/.", f"/usr/{folder.removeprefix('usr/')}")
    bring_in(TRUE, *map(shutil.which, ["bwrap", "runc", "mkfs.ext4"]), options.build / "bailiff",
             options.build / "bailiff-export", options.build / "bench/work")
    GUEST_CGROUP.mkdir(parents=True)
    # systemd turns these on. Otherwise the first sandbox would, and bailiff's figures alone would
    # include the kernel's accounting of memory.
    for cgroup in reversed(GUEST_CGROUP.parents[:3]):
        (cgroup / "cgroup.subtree_control").write_text("+memory +pids")
    (GUEST_CGROUP / "cgroup.procs").write_text("0")
    Path("/out/figures.json").write_text(json.dumps(measure_all(options, True)))


def in_guest(options):
    from .peers import fetch, link_engines  # which would cost the guest its imports

    fetch(options.build / "bench/peers")
    if "docker" in options.enforcers:
        link_engines(options.build / "bench/engines")
    out = options.build / "bench"
    status = subprocess.call(
        [sys.executable, "-m", "tests.guest", "run", "--count", "--kernel", options.kernel,
         "--timeout", "14400", "--out", out, "--", sys.executable, "-m", "tests.bench", "inside",
         "--build", options.build, "--rows", ",".join(options.rows),
         "--enforcers", ",".join(options.enforcers)], cwd=CHECKOUT)
    require(status == 0, "the guest's run failed")
    results = json.loads((out / "figures.json").read_text())
    (out / "figures.json").unlink()
    return results


def earlier_runs(file):
    return json.loads(file.read_text()).get("runs", []) if file.exists() else []


def is_whole(runs, rows=ROWS):
    return all(any(row in run["about"]["rows"] and kind.name.lower() in run["about"]["enforcers"]
                   for run in runs) for row in rows for kind in ENFORCERS[1:] if row in kind.rows)


def update_page(counted, timed, proxied):
    from . import gateway, native

    require(counted.exists() or timed.exists() or proxied.exists(),
            "run `make bench`, `make bench-native` or `make bench-gateway` first")
    if proxied.exists():
        publish(PAGE, "make bench-gateway",
                gateway.text(json.loads(proxied.read_text()), targets=False))
    if counted.exists():
        runs = earlier_runs(counted)
        require(is_whole(runs, JOBS), "`make bench` has yet to measure some jobs or enforcers")
        publish(PAGE, "the jobs of make bench", Report(runs).text(False, ["jobs"]))
        CHART.write_text(Report(runs).chart())
        if is_whole(runs):
            publish(PAGE, "make bench", Report(runs).text(False, ["costs", "engines", "own"]))
        else:
            say("`make bench` has yet to measure some other rows, so their tables stay as they are")
    if timed.exists():
        publish(PAGE, "make bench-native",
                native.text(json.loads(timed.read_text()), targets=False))


def commit():
    done = subprocess.run("git describe --always --dirty", shell=True, cwd=CHECKOUT, text=True,
                          capture_output=True)
    return done.stdout.strip() or "unknown"


def some_of(choices):
    def parse(text):
        if unknown := set(text.lower().split(",")) - set(choices):
            raise argparse.ArgumentTypeError(
                f"no such thing as {', '.join(unknown)}; choose from {','.join(choices)}")
        return text.lower().split(",")

    return {"type": parse, "default": choices, "metavar": ",".join(choices)}


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench", description=__doc__)
    parser.add_argument("mode", choices=["guest", "host", "publish", "inside"],
                        help="count in a guest; time this host; put the last results in "
                             "docs/performance.md")
    parser.add_argument("--rows", **some_of(ROWS))
    parser.add_argument("--enforcers", **some_of([kind.name.lower() for kind in ENFORCERS]))
    parser.add_argument("--kernel", default="6.12", help="of the guest (default: 6.12)")
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default="build")
    options = parser.parse_args()
    # Unwinding takes everything out of the kernel again.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    if options.mode == "inside":
        return inside(options)
    file = options.build / f"bench/{'host' if options.mode == 'host' else 'guest'}.json"
    if options.mode == "publish":
        return update_page(file, file.with_name("native.json"), file.with_name("gateway.json"))
    started, built = time.monotonic(), commit()
    if set(JOBS) & set(options.rows):
        supplies.fetch(options.build / "bench/supplies")
    run = in_guest(options) if options.mode == "guest" else measure_all(options, False)
    run["about"].update(commit=built, rows=options.rows, enforcers=options.enforcers)
    report = Report([run])
    print(report.text(targets=True))
    # A narrow run adds to the earlier ones, so that the peers need not be measured again.
    kept = [] if is_whole([run]) else [earlier for earlier in earlier_runs(file)
                                       if earlier["about"]["kernel"] == run["about"]["kernel"]]
    file.write_text(json.dumps({"version": 2, "runs": [*kept, {**run, "targets": report.targets}]},
                               indent=1) + "\n")
    say(f"wrote {file} after {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
