"""Checks that includes point down the list of folders, and that no files include each other."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top. A file may include those of its own folder, and those of any later line.
LAYERS = """
    agent
    agent/cli
    agent/members
    agent/run agent/attach agent/probe agent/daemon
    agent/workers/gateway
    agent/workers/log agent/workers/net agent/workers/export
    agent/workers
    agent/reports/console
    agent/reports/index
    agent/reports/show
    agent/reports/attest agent/reports/evidence agent/reports/learn agent/reports/top
    agent/reports/summary
    agent/workspace
    agent/control
    agent/settings
    agent/host
    agent/kernel
    agent/log/query
    agent/log/store
    agent/log/seal
    agent/log
    agent/event
    agent/policy/lint
    agent/policy/load
    agent/policy/survey
    agent/policy/compile
    agent/policy
    agent/secrets
    agent/base
    bpf/tools
    bpf/net bpf/host
    bpf/fs
    bpf/task
    bpf/core
    bpf/include
"""
DEPTH = {folder: depth for depth, line in enumerate(LAYERS.splitlines()) for folder in line.split()}


def included_by(source: Path) -> Iterator[Path]:
    for name in re.findall(r'^#include "(.+/.+)"', source.read_text(), re.MULTILINE):
        yield Path(name if name.startswith("bpf/") else f"agent/{name}")


def may_include(folder: str, other: str) -> bool:
    if folder.startswith("agent") and other.startswith("bpf"):
        return other == "bpf/include"
    return other == folder or DEPTH.get(other, 0) > DEPTH[folder]


def module(file: Path) -> str:
    """A source and its header count as one."""
    return str(file).partition(".")[0]


def faults() -> Iterator[str]:
    needs: dict[str, set[str]] = {}
    for source in sorted([*Path("agent").rglob("*.[ch]"), *Path("bpf").rglob("*.[ch]")]):
        if str(source.parent) not in DEPTH:
            yield f"{source}: add its folder to LAYERS in scripts/check_includes.py"
            continue
        for header in included_by(source):
            if not may_include(str(source.parent), str(header.parent)):
                yield f"{source}: includes {header}, whose folder is not beneath its own"
            if module(header) != module(source):
                needs.setdefault(module(source), set()).add(module(header))
    while True:
        try:
            graphlib.TopologicalSorter(needs).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield "these include each other: " + " -> ".join(circle)
            needs[circle[0]].remove(circle[1])


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
