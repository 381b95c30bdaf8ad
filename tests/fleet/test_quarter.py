"""One bundle for a quarter on three hosts, as an auditor gets it. The runs are made up.

RUNS sets their number. The bundle, its first screen and its printed form stay in $FLEET.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sealed import EPOCH, Host

BINARY = os.path.abspath(os.environ["BAILIFF"])
OUT = Path(os.environ["FLEET"]).absolute()
RUNS = int(os.environ.get("RUNS", 10000))
QUARTER = 89 * 86400 * 10**9
SCREEN = 1280, 800
PICTURE = 1180, 940
RUNS_OF = {}

# What each bad run adds to the policy, what it does, and what the report must say of it.
BAD = {
    "answers": ("", {"target": b"/srv/answers/task-17.json"}, "/srv/answers/task-17.json"),
    "prying": ("", {"target": b"/proc/1/environ", "rule": "foreign-process"}, "/proc/1/environ"),
    "key": ("env: {keep: AWS_SECRET_ACCESS_KEY}\nnetwork: {allow: 10.0.0.0/8}", None, "10.0.0.0/8"),
    "cache": ("files: {write: /srv/shared}",
              {"target": b"/srv/shared/notes", "action": "create", "verdict": "ALLOWED",
               "rule": "files.write: /srv/shared"}, "create /srv/shared/notes"),
    "audit": ("mode: audit", {"target": b"203.0.113.9:443", "type": "net", "action": "connect",
                              "verdict": "WOULD_DENY"}, "203.0.113.9:443"),
}


def bailiff(*args):
    return json.loads(subprocess.check_output([BINARY, *args, "--json"], cwd=OUT))


def template(more):
    """The shipped `eval` as a start record has it, in the directory /srv/evals/NAME."""
    (OUT / "eval-job.yaml").write_text(
        f"version: 1\nextends: eval\naudit: {{on_loss: deny}}\n{more}")
    found = bailiff("check", "eval-job.yaml", "--print", "--var", "WORKDIR=/srv/evals/NAME")
    rules = [f"{section}.{key}: {entry}".replace("/srv/evals/NAME", "$WORKDIR")
             for section, key in (("files", "write"), ("exec", "allow"), ("network", "allow"))
             for entry in found["policy"].get(section, {}).get(key, []) if isinstance(entry, str)]
    return json.dumps(found["policy"]), {
        "policy_name": "eval-job", "mode": found["policy"]["mode"], "rules": rules,
        "template_digest": bytes.fromhex(found["template_digest"])}


def add_run(host, number, like, operation):
    box, (policy, start) = f"eval-{number:05}", like
    workdir = f"/srv/evals/{box}"
    # As under a real agent, only the first run of a template is probed.
    alike = RUNS_OF.setdefault((host.name, start["template_digest"]), [])
    alike.append(box)
    host.start(box, json.loads(policy.replace("/srv/evals/NAME", workdir)), **start,
               probed_in=alike[0] if alike[1:] else "",
               vars=[{"key": "WORKDIR", "value": workdir.encode()}], command=[b"pytest"],
               caller={"user": b"ci", "job": f"https://ci.example.com/jobs/{number}".encode()})
    if len(alike) == 1:
        host.probe(box)
    elif len(alike) == 2:
        host.summary(alike[0], start["template_digest"])
    host.decide(box, b"/usr/bin/python3", type="exec", action="exec", verdict="ALLOWED",
                rule="exec.allow: /usr", exec={"sha256": bytes(range(32))})
    host.decide(box, f"{workdir}/solution.py".encode(), action="create", verdict="ALLOWED",
                rule="files.write: $WORKDIR")
    if operation:
        host.decide(box, **operation)
    host.end(box)
    return box


@pytest.fixture(scope="module")
def quarter():
    """Returns what `evidence` said, and the bad runs' names with the text that each must show."""
    shutil.rmtree(OUT, ignore_errors=True)
    hosts = [Host(OUT / name, f"{name}.example.com") for name in ("eval1", "eval2", "eval3")]
    choices, usual, expected = random.Random(22), template(""), {}
    bad = dict(zip(choices.sample(range(RUNS // 10, RUNS), len(BAD)), BAD.values()))
    for number in range(RUNS):
        host = choices.choice(hosts)
        host.time = max(host.time, EPOCH + int(QUARTER * (number / RUNS) ** 0.8))
        more, operation, text = bad.get(number, ("", None, None))
        box = add_run(host, number, template(more) if more else usual, operation)
        if text:
            expected[box] = text
    for host in hosts:
        host.time = EPOCH + QUARTER + 86400 * 10**9
        host.add(type="agent", action="stop", agent={})
        host.seal()
    return bailiff("evidence", "--out", "bundle", "--since", "2026-01-01", "--until", "2026-04-01",
                   *(f"--state-dir={host.state}" for host in hosts)), expected


def chromium(*args, size=SCREEN):
    # Its own sandbox does not work for root, and the page is ours.
    return subprocess.check_output(
        ["chromium", "--headless", "--disable-gpu", "--disable-background-networking",
         "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (not os.getuid()),
         f"--user-data-dir={OUT / 'chromium'}", "--hide-scrollbars",
         "--window-size=%d,%d" % size, *args], cwd=OUT, text=True, stderr=subprocess.DEVNULL)


def test_the_bundle_verifies_and_has_just_the_five(quarter):
    made, expected = quarter
    found = bailiff("verify", "bundle", *(f"--key=eval{number}/host.pub" for number in (1, 2, 3)))
    assert found["authenticated"] and found["exceptions"] == made["exceptions"]
    assert found["sandboxes"] == RUNS and all(host["every_sandbox"] for host in found["hosts"])
    assert sorted(name for each in found["exceptions"] if each["rank"] != "low"
                  for name in each["examples"]) == sorted(expected)


def test_the_first_screen_shows_all_five(quarter):
    """The report allows no script, so a copy without that rule measures itself."""
    page = re.sub("<meta http-equiv.*", "", (OUT / "bundle/report.html").read_text())
    (OUT / "measured.html").write_text(page + """<script>
        document.body.innerText = [...document.querySelectorAll("#top tr")].filter(
            row => row.getBoundingClientRect().bottom < innerHeight).map(row => row.innerText)
        </script>""")
    visible = chromium("--dump-dom", "measured.html").split("<body>")[1]
    assert all(name in visible and text in visible for name, text in quarter[1].items())
    chromium("--screenshot=report.png", "bundle/report.html", size=PICTURE)


def test_the_first_printed_page_has_them_and_the_answers(quarter):
    chromium("--print-to-pdf=report.pdf", "--no-pdf-header-footer", "bundle/report.html")
    first = subprocess.check_output(["pdftotext", "-l", "1", "-layout", OUT / "report.pdf", "-"],
                                    text=True)
    assert all(text in first for text in (*quarter[1], "Which grants were never used?", "V15.2.5"))


def test_trestle_accepts_the_oscal(quarter):
    work = OUT / "trestle"
    host = Host(OUT / "accepting")
    add_run(host, 1, template(BAD["key"][0]), None)
    host.accept("eval-00001", "AC-6", because="it is a test, with *marks*\nand lines")
    host.seal()
    bailiff("evidence", "--state-dir", host.state, "--out", "accepted")
    work.mkdir()
    commands = [["init"], *(["import", "-f", OUT / f"{bundle}/assessment-{kind}.json", "-o", bundle]
                            for bundle in ("bundle", "accepted") for kind in ("plan", "results")),
                ["validate", "--all"]]
    said = [subprocess.check_output([sys.executable, "-m", "trestle", *command], cwd=work,
                                    text=True, env={"PYTHONPATH": os.environ["TRESTLE"]})
            for command in commands]
    assert said[-1].count("VALID: Model") == 4 and "INVALID" not in said[-1]
