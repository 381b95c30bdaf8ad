"""`replay` and `learn` against the kernel itself."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from harness import SCRATCH, bailiff, denials, events, run, serial, write_policy

pytestmark = pytest.mark.any_kernel

SCRIPT = """
true <ro/file; true >ro/file; true >rw/new; true <no/file; true <rw/.env; echo no/* ro/*
mkdir rw/a/.env; mv rw/plain rw/moved; mv rw/a rw/b; ln ro/file rw/link; ./tool; ./other
"""


def lay_out():
    top = SCRATCH / f"replay-{next(serial)}"
    for name in "ro/file", "no/file", "rw/.env", "rw/plain/file", "rw/a/keep/file":
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)
    shutil.copy("/usr/bin/true", top / "tool")
    shutil.copy("/usr/bin/false", top / "other")
    return top


def test_replay_foretells_the_kernel():
    digest = hashlib.sha256(Path("/usr/bin/true").read_bytes()).hexdigest()
    policy = {
        "extends": ["base", "no-credentials"],
        "files": {"read": "$WORKDIR/ro", "write": "$WORKDIR/rw",
                  "read_only": "$WORKDIR/rw/a/keep"},
        "exec": {"allow": {"path": ["$WORKDIR/tool", "$WORKDIR/other"], "sha256": digest}},
    }
    first, second = lay_out(), lay_out()
    open_run = run({"exec": {"allow": "$WORKDIR"}, "files": {"write": "$WORKDIR"}},
                   "sh", "-c", SCRIPT, cwd=first)
    audited = run(policy, "sh", "-c", SCRIPT, cwd=second, flags=["--audit"])

    def relative(records, top):
        return {(record["action"], record["target"].replace(str(top), ""), record["rule"])
                for record in records}

    done = bailiff("replay", "-p", write_policy(policy), "--sandbox", open_run.name, "--json")
    foretold = relative(json.loads(done.stdout)["would_deny"], first)
    assert done.returncode == 1
    assert foretold == relative(denials(events(audited.name)), second)
    assert foretold >= {
        ("write", "/ro/file", "default"), ("list", "/no", "default"),
        ("read", "/rw/.env", "files.deny: **/.env"), ("rename", "/rw/a", "protected-beneath"),
        ("link", "/ro/file", "default"), ("exec", "/other", "digest-mismatch")}
    assert not {target for _, target, _ in foretold} & {"/rw/a/.env", "/rw/plain", "/tool"}


def test_learned_pin_holds_and_credentials_stay_out():
    top = lay_out()
    command = ["sh", "-c", "./tool && echo ran; true <rw/.env && echo read"]
    first = run({"extends": []}, *command, cwd=top, flags=["--audit"])
    done = bailiff("learn", "--pin", "--sandbox", first.name)
    assert "# - $WORKDIR/rw/.env" in done.stdout and "a credential" in done.stderr
    (SCRATCH / "pinned.yaml").write_text(done.stdout)
    learned = {"extends": SCRATCH / "pinned.yaml"}
    assert run(learned, *command, cwd=top).stdout == "ran\n"

    with open(top / "tool", "ab") as tool:
        tool.write(b"changed")
    changed = run(learned, *command, cwd=top)
    assert changed.stdout == ""
    assert [record["rule"] for record in denials(events(changed.name))] == [
        "digest-mismatch", "files.deny: **/.env"]
