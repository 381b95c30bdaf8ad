"""The cache of compiled policies changes no verdict, and no workload can touch it."""

from pathlib import Path

import pytest
from harness import SCRATCH, denials, events, run, write_policy

pytestmark = pytest.mark.any_kernel
CACHE = Path("/run/bailiff/tables")


def cached():
    return {path.name: path.stat().st_ino for path in CACHE.iterdir()}


def test_a_table_is_reused_until_a_link_moves():
    top = Path("/srv/cached")
    for name in "one", "two":
        (top / name).mkdir(parents=True)
        (top / name / "file").write_text(name)

    def readable():
        return run({"files": {"read": [top / "link"]}}, "cat", top / "one/file",
                   top / "two/file").stdout

    (top / "link").symlink_to("one")
    assert readable() == "one"
    before = cached()
    assert (readable(), cached()) == ("one", before)
    (top / "link").unlink()
    (top / "link").symlink_to("two")
    assert readable() == "two"


def test_no_policy_opens_the_cache():
    # One file for both runs, since the rule that protects it is part of the table.
    policy = ["-p", write_policy({"files": {"write": ["/run", SCRATCH]}})]
    assert run(None, "true", flags=policy).returncode == 0
    before = cached()
    file = CACHE / next(iter(before))
    content = file.read_bytes()
    script = f"echo >>{file}; echo >{CACHE}/new; rm {file}"
    done = run(None, "sh", "-c", script, flags=[*policy, "--audit"])
    assert done.stderr.count("Permission denied") == 3
    assert (cached(), file.read_bytes()) == (before, content)
    assert [(record["verdict"], record["rule"]) for record in denials(events(done.name))
            if record["target"].startswith(str(CACHE))] == [("denied", "own-state")] * 3
