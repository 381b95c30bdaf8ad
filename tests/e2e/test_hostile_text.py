"""Names and arguments that a workload chose stay text, wherever they are shown."""

import base64
import json
import os

from harness import SCRATCH, bailiff, denials, events, run

NAME = b"a\xff\n\"'\\\x1b[31m\xc2\x9b<script>\xe2\x80\xae"
SHOWN = r"a\xff\x0a" + "\"'" + r"\\\x1b[31m\xc2\x9b<script>\xe2\x80\xae"


def is_inert(text):
    return all(character == "\n" or character.isprintable() for character in text)


def test_one_line_an_event_with_the_bytes_recoverable():
    path = bytes(SCRATCH) + b"/" + NAME
    open(path, "w").close()
    done = run({}, "sh", "-c", 'cat "$0" 2>&-', os.fsdecode(path),
               flags=["--result", SCRATCH / "result.json", "--label", f"k={os.fsdecode(NAME)}"])
    assert SHOWN in done.stderr and is_inert(done.stderr)

    records = events(done.name)
    denial, = denials(records)
    assert base64.b64decode(denial["target_base64"]) == path
    cat, = [record for record in records if record.get("args", [""])[0] == "cat"]
    assert base64.b64decode(cat["args_base64"][1]) == path
    result = json.loads((SCRATCH / "result.json").read_text())
    assert base64.b64decode(result["denials"][0]["target_base64"]) == path

    for form in ("text", "json"):
        shown = bailiff("events", "--sandbox", done.name, "--format", form).stdout
        assert is_inert(shown) and shown.count("\n") == len(records)


def test_the_suggested_rule_allows_just_that_name():
    path = bytes(SCRATCH) + b"/*{$x}" + NAME
    open(path, "w").close()
    command = ["sh", "-c", 'cat "$0" 2>&-', os.fsdecode(path)]
    run({}, *command, flags=["--result", SCRATCH / "result.json"])
    rule = json.loads((SCRATCH / "result.json").read_text())["denials"][0]["allow_with"]
    (SCRATCH / "suggested.yaml").write_text(
        "version: 1\nextends: base\nfiles:\n  " + rule.removeprefix("files."))
    assert bailiff("run", "-p", "suggested.yaml", "--", *command).returncode == 0
