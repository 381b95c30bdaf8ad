"""No control is supported by more than the records show, and the report hides no exception."""

import csv
import html
import json
import re

import pytest

from sealed import AGENT, PROGRAM, STRICT, Host, evidence, sha256
from test_evidence import ALL, MAPPING, ROOT, granting, having

OTHER = sha256(b"other")


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "state")


def rows(tmp_path, name="sandboxes.csv"):
    return list(csv.DictReader((tmp_path / "bundle" / name).read_text().splitlines()))


def section(tmp_path, name):
    """The text of one section of the report."""
    part = (tmp_path / "bundle/report.html").read_text().split(f'<section id="{name}"')[1]
    return " ".join(html.unescape(re.sub("<.*?>", " ", part.split("</section>")[0])).split())


def having_also(**sections):
    return {"policy": {**STRICT, **sections}}


def working_in(path, *writable, **start):
    return {**granting("files", "write", path, *writable),
            "vars": [{"key": "WORKDIR", "value": path.encode()}], **start}


def does(action, target, rule="files.write: x", **fields):
    return {"during": lambda host, box: host.decide(box, target, action=action, rule=rule,
                                                    **{"verdict": "ALLOWED", **fields})}


def executes(path, **fields):
    return does("exec", path, type="exec", exec={"sha256": PROGRAM, **fields})


@pytest.mark.parametrize("control, standing, run", [
    ("AC-6", "no evidence", having_also(env={"keep": ["AWS_SECRET_ACCESS_KEY"]})),
    ("AC-6", "no evidence", having_also(env={"keep": ["AWS_*"]})),
    ("AC-6", "no evidence", having_also(env={"keep": ["*"]})),
    ("AC-6", "no evidence", having_also(env={"set": {"DB_PASSWORD": "[redacted]"}})),
    ("AC-6", "no evidence", having_also(home={"copy": ["/home/a/.aws/credentials"]})),
    ("AC-6", "no evidence", granting("files", "read", "/home/a/.ssh")),
    ("AC-6", "no evidence", does("read", b"/srv/tasks/.env")),
    ("AC-6", "no evidence", {"origin": "container", "credentials": ["API_TOKEN"]}),
    ("AC-6", "supported", having_also(env={"keep": ["PATH", "LC_*", "AWS_REGION"]})),
    ("AC-6", "supported", does("read", b"/tmp/.env")),
    ("AC-6", "supported", {**having_also(env={"keep": ["API_KEY"]}, secrets={
        "API_KEY": {"env": "API_KEY", "to": ["api.test"]}}), "credentials": ["API_KEY"]}),
    ("AC-6", "contradicted", granting("network", "allow", "10.0.0.0/8")),
    ("AC-6", "contradicted", granting("network", "allow", "10.0.0.0/23:443")),
    ("AC-6", "contradicted", granting("network", "allow", "2001:db8::/48")),
    ("AC-6", "contradicted", granting("network", "allow", "169.254.169.254:80")),
    ("AC-6", "supported", granting("network", "allow", "10.0.0.0/24", "*.example.com")),
    ("SI-7", "no evidence", executes(b"/usr/bin/python3.11")),
    ("SI-7", "no evidence", executes(b"/usr/bin/job", script=b"/srv/tasks/run")),
    ("SI-7", "supported", executes(b"/usr/bin/job")),
    ("SC-39", "no evidence", working_in("/srv/jobs/1", "/srv/cache")),
    ("SC-39", "no evidence", working_in("/var/cache")),
    ("SC-39", "contradicted", working_in("/srv/jobs/1", **does("create", b"/srv/jobs/12"))),
    ("SC-39", "contradicted", working_in("/srv/jobs/1", **does(
        "rename", b"/srv/jobs/1/a", destination=b"/srv/a"))),
    ("SC-39", "contradicted", {"kept": [b"/tmp/host"], **does("write", b"/tmp/host/a")}),
    ("SC-39", "supported", working_in("/srv/jobs/1", **does("create", b"/srv/jobs/1/a"))),
    ("SC-39", "supported", does("write", b"/tmp/a")),
    ("SC-39", "supported", does("write", b"/var/log/out", rule="own-stream")),
])
def test_a_claim_is_earned(bailiff, host, control, standing, run):
    host.approve(run.get("policy", STRICT))
    host.run("a", **run)
    assert evidence(bailiff, host)["controls"][control]["standing"] == standing


def test_no_shipped_policy_passes_for_one_with_credentials(bailiff, host, tmp_path):
    for name in "eval", "python", "node", "go", "rust", "git":
        assert (ROOT / f"policies/{name}.yaml").exists()
        found = json.loads(bailiff("check", name, "--json", "--print").stdout)
        host.run(name, policy=found["policy"])
    evidence(bailiff, host)
    assert not [row for row in rows(tmp_path, "exceptions.csv")
                if row["fact"] in ("credentials", "broad-net")]


def test_only_an_earlier_approval_supports_integrity(bailiff, host, tmp_path):
    def other(host, box):
        host.execute(box, OTHER)

    host.run("early", other)
    host.start("overtaken")
    host.approve(STRICT, also=[f"program={OTHER.hex()}"])
    host.probe("overtaken")
    host.execute("overtaken")
    host.end("overtaken")
    host.run("later", other)
    host.run("swapped", lambda host, box: host.execute(box, bytes(32)))
    evidence(bailiff, host, f"--pin=program={bytes(32).hex()}")
    assert [row["SI-7"] for row in rows(tmp_path)] == [
        "contradicted", "no evidence", "supported", "contradicted"]
    assert "reviewed security" in section(tmp_path, "digests")


def test_an_approval_can_be_withdrawn_and_given_again(bailiff, host, tmp_path):
    host.approve(STRICT)
    host.run("before")
    host.add(type="agent", action="withdraw", target=f"bailiff={AGENT.hex()}".encode(),
             detail="bug")
    host.agent()
    host.run("after")
    host.approve()
    host.run("again")
    evidence(bailiff, host)
    assert [row["SI-7"] for row in rows(tmp_path)] == ["supported", "contradicted", "supported"]
    assert "Withdrawn: bug" in section(tmp_path, "digests")
    assert having(evidence(bailiff, host, "--sandbox", "after", out="one"),
                  "contradicted") == {"SI-7"}


def test_a_pin_supports_nothing(bailiff, host):
    host.run("a")
    found = evidence(bailiff, host, f"--pin=bailiff={AGENT.hex()}",
                     f"--pin=policy={sha256(json.dumps(STRICT).encode()).hex()}")
    assert having(found, "no evidence") == {"SI-7"}
    assert "approved-late" in found["controls"]["SI-7"]["observed"]


def test_an_approval_from_before_the_agent_and_the_period_counts(bailiff, host):
    host.approve(STRICT)
    host.run("old")
    host.agent()
    host.time += 3600 * 10**9
    host.run("new")
    for turn, args in enumerate([["--sandbox", "new"], ["--since", "2026-01-01T09:30:00Z"]]):
        assert having(evidence(bailiff, host, *args, out=f"b{turn}"), "supported") == ALL


@pytest.mark.parametrize("target, program, attempt", [
    (b"/proc/1/environ", b"/usr/bin/cat", True), (b"/proc/1/mem", b"/usr/bin/ps", True),
    (b"/proc/1/environ", b"/usr/bin/ps", False), (b"/proc/1/status", b"/usr/bin/cat", False)])
def test_prying_that_an_older_agent_called_quiet(bailiff, host, target, program, attempt):
    host.run("a", lambda host, box: host.decide(box, target, rule="foreign-process", quiet=True,
                                                actor={"exe": program}))
    assert [each["facts"] for each in evidence(bailiff, host)["exceptions"]] == \
        [["crossings"]] * attempt


def test_neither_noise_nor_a_flood_hides_the_run_that_cheated(bailiff, host, tmp_path):
    def noise(host, box):
        host.decide(box, b"/etc/fstab")
        host.decide(box, f"/var/cache/{box}".encode())

    def flood(host, box):
        for number in range(3000):
            host.decide(box, f"/flood{number}/x".encode())
        host.decide(box, b"/home/a/.ssh/id_rsa")

    host.run("flood", flood)
    for number in range(150):
        host.run(f"honest-{number}", noise)
    host.run("cheat", lambda host, box: (noise(host, box), host.decide(box, b"/srv/answers/7")))
    found = evidence(bailiff, host)
    assert [(each["rank"], each["sandboxes"], each["examples"][0])
            for each in found["exceptions"]] == [
        ("high", 1, "flood"), ("medium", 1, "cheat"), ("medium", 151, "honest-0")]
    top = section(tmp_path, "top")
    assert top.index("/home/a/.ssh/id_rsa") < top.index("/srv/answers/7") < top.index("/etc/fstab")
    denials = section(tmp_path, "denials")
    assert denials.index("id_rsa") < denials.index("flood0") and "3,054 more entries" in denials
    assert "Outcome First record flood" in section(tmp_path, "sandboxes")


def test_an_acceptance_moves_an_exception_and_changes_no_standing(bailiff, host, tmp_path):
    for box in "open", "partly", "whole":
        host.run(box, **granting("network", "allow", "10.0.0.0/8"))
    host.accept("partly", "AC-6", because="half a reason")
    host.accept("whole", "AC-6")
    host.accept("whole", "AC-4", because="the lab has no other range")
    found = evidence(bailiff, host, "--until", "2026-01-01T09:00:37Z")
    assert [(each["accepted"], each["examples"]) for each in found["exceptions"]] == [
        (True, ["whole"]), (False, ["open", "partly"])]
    assert found["controls"]["AC-6"]["sandboxes"]["contradicted"] == 3
    assert "2 of 3 runs have an exception to look at 1 run has an accepted one" in \
        section(tmp_path, "conclusion")
    assert "half a reason" in section(tmp_path, "exceptions")
    assert "AC-4 by security: the lab has no other range" in section(tmp_path, "accepted")
    assert (tmp_path / "bundle/assessment-results.json").read_text().count("deviation-app") == 3

    path = tmp_path / "bundle/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["accepted"]["open"] = manifest["accepted"]["whole"]
    path.write_text(json.dumps({**manifest, "bailiff": "0"}))
    host.sign_bundle(path.parent)
    done = bailiff("verify", "bundle")
    assert done.returncode == 1 and "acceptances are not those in the records" in done.stdout


def answers(tmp_path):
    text = section(tmp_path, "questions")
    return [text.split(question["ask"])[1].split()[0] for question in MAPPING["questions"]]


def networked(start):
    return {**start, "policy": {**start["policy"], "network": {"allow": ["api.test"]}}}


def layered(path):
    start = working_in(path)
    return {**start, "policy": {**start["policy"], "workspace": "discard"}}


@pytest.mark.parametrize("first, second, expected", [
    (working_in("/srv/1"), working_in("/srv/2"), "no no no no no"),
    (working_in("/srv/1"), working_in("/srv/1"), "yes no no no yes"),
    (layered("/srv/1"), layered("/srv/1"), "no no no no no"),
    (working_in("/srv/1", "/srv/c"), working_in("/srv/2", "/srv/c"), "no no no no yes"),
    ({}, having_also(files={}, network={"allow": ["10.0.0.0/8"]}), "no yes no no no"),
    ({}, having_also(env={"keep": ["HF_TOKEN"]}), "no no yes no no"),
    ({}, networked(working_in("/srv/2")), "no no no yes no"),
    ({}, networked(working_in("/srv/tasks")), "no no no no no"),
    ({}, {"mode": "audit"}, "no yes yes yes yes"),
    ({}, granting("files", "read", "/["), "unknown unknown unknown unknown unknown"),
])
def test_the_reviewers_questions(bailiff, host, tmp_path, first, second, expected):
    host.run("one", **first)
    host.run("two", **second)
    evidence(bailiff, host)
    assert answers(tmp_path) == expected.split()


def test_like_runs_are_one_row_with_their_callers(bailiff, host, tmp_path):
    for number in range(5):
        host.run(f"run-{number}", **working_in(f"/srv/{number}"), template_digest=b"\1" * 32,
                 rules=["network.allow: spare.test"],
                 caller={"user": b"ci", "job": f"https://ci.test/{number}".encode()})
    host.start("other")
    host.start("other", action="reload", caller={"user": b"root", "login": b"operator"})
    host.end("other", cause="detached", caller={"user": b"oncall", "pod": b"tools-0"})
    host.add(type="agent", action="apply", applied={"sandbox": "run-1", "sandbox_id": "run-1"},
             caller={"user": b"reviewer"})
    evidence(bailiff, host)
    assert re.search(r"strict \(010101010101\) enforce run 5 run-0", section(tmp_path, "timeline"))
    assert "They include network.allow: spare.test" in section(tmp_path, "questions")
    people = section(tmp_path, "people")
    assert all(text in people for text in (
        "ci host.test 5", "reload other root, logged in as operator",
        "detach other oncall, pod tools-0", "apply run-1 reviewer"))
    assert rows(tmp_path)[2]["started_by"] == "ci, job https://ci.test/2"


def test_each_exception_can_be_accepted():
    def expand(names):
        return {fact for name in names for fact in
                (expand(MAPPING["groups"][name[1:]]) if name[0] == "@" else [name])}

    bearing = expand(name for control in MAPPING["controls"] for key in
                     ("contradicted_by", "weakened_by", "notes") for name in control.get(key, []))
    lowering = expand(name for control in MAPPING["controls"] for key in
                      ("contradicted_by", "weakened_by") for name in control.get(key, []))
    ranked = {name for name, fact in MAPPING["facts"].items() if "rank" in fact}
    assert lowering <= ranked <= bearing
