"""The console's answers that come from the index of runs: lists, groups, what is new, the chart."""

import random
import string
import time
from urllib.parse import quote

import pytest
from indexed import EPOCH, SECOND, RunLog
from logbook import HOSTILE
from serving import serving


def names(answer):
    return " ".join(run["sandbox"] for run in answer["runs"])


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """Two hosts, whose runs take turns."""
    top = tmp_path_factory.mktemp("hosts")
    one, two = RunLog(top / "1"), RunLog(top / "2", "logb", "b.test")
    for number, (log, name, task, more) in enumerate([
        (two, "d", "x", {"programs": ["/usr/bin/make"]}),
        (one, "b", "x", {"programs": ["/usr/bin/make"], "denied": ["/a", "/b"], "status": 1}),
        (two, "a", "y", {"programs": ["/usr/bin/curl"], "denied": ["/a"]}),
        (one, "c", "x", {"programs": ["/usr/bin/curl"]}),
        (one, "e", HOSTILE, {"programs": ["/usr/bin/other"], "template_digest": b"1"}),
    ]):
        log.now = EPOCH + 100 * number * SECOND
        log.run(name, labels={"task": task, "sample": name}, **more)
    two.now = time.time_ns() - 600 * SECOND
    two.start("f", policy_name="other")
    two.decide("f", "/a", count=5)
    two.decide("f", "/q", quiet=True)
    two.add("f", type="loss", action="lost", count=7)
    with serving(one.state, two.state) as started:
        started.now()
        yield started


@pytest.mark.parametrize("query, found, total", [
    ("", "f e c a b d", 6), ("order=asc&limit=2&offset=1", "b a", 6), ("offset=9", "", 6),
    ("sort=name", "a b c d e f", 6), ("sort=denied&limit=3", "f b a", 6),
    ("sort=duration&limit=2", "b a", 6), ("sort=host&order=desc&limit=3", "f a d", 6),
    ("host=b.test", "f a d", 3), ("q=B.TEST&denied=1", "f a", 2), ("q=&label=task%3Dx", "c b d", 3),
    ("q=" + quote("' OR 1 --"), "", 0), ("q=%FF%0A", "e", 1), ("incomplete=1", "f", 1),
])
def test_lists_span_the_hosts(console, query, found, total):
    answer = console.json(f"/api/runs?{query}")
    assert (names(answer), answer["total"], answer["problems"]) == (found, total, [])


@pytest.mark.parametrize("query, message", [
    ("runs?sort=id", "sort: unknown value"), ("runs?limit=501", "from 0 to 500"),
    ("runs?lable=a", "lable: there is no such"), ("groups?kind=host", "no such"),
    ("new?findings=1000", "limit times findings"), ("new?kind=file", "use program, host or denial"),
])
def test_wrong_parameters(console, query, message):
    assert message in console.json(f"/api/{query}", 400)["error"]


def test_groups(console):
    answer = console.json("/api/groups?by=task")
    assert answer["labels"] == ["sample", "task"] and answer["groups"][2]["value_base64"]
    assert [(group["value"], group["runs"], group["failed"], group["denied_runs"], group["denied"])
            for group in answer["groups"][:2]] == [("x", 3, 1, 1, 2), ("y", 1, 0, 1, 1)]
    assert console.json("/api/groups?label=task") == answer
    narrow = console.json("/api/groups?by=task&host=b.test&sort=name&order=desc&limit=1")
    assert (narrow["total"], [group["value"] for group in narrow["groups"]]) == (2, ["y"])


def test_new_is_by_template_and_label_across_hosts(console):
    def news(query):
        return {run["sandbox"]: sorted((new["value"], new["label"], new["earlier_runs"])
                                       for new in run["new"])
                for run in console.json(f"/api/new?{query}")["runs"]}

    assert news("kind=program") == {"a": [("/usr/bin/curl", None, 2)],
                                    "c": [("/usr/bin/curl", "task=x", 2)]}
    assert news("by=task") == {"b": [("/a", "task=x", 1), ("/b", "task=x", 1)],
                               "c": [("/usr/bin/curl", "task=x", 2)]}
    assert list(news("sort=started")) == ["c", "a", "b"]
    assert list(news("host=b.test")) == ["a"] and news("by=sample") == {}


def test_now(console):
    now = console.now()
    assert [run["sandbox"] for run in now["live"]] == ["f"] and now["live"][0]["flaws"] == ["lost"]
    assert [run["sandbox"] for run in now["ended"]] == list("ecabd") and len(now["chart"]) == 60
    assert {key: sum(point[key] for point in now["chart"][45:52]) for key in
            ("denied", "quiet", "lost", "started", "allowed")} == {
        "denied": 5, "quiet": 1, "lost": 7, "started": 1, "allowed": 0}


def test_the_same_target_is_new_in_another_manner(tmp_path):
    log = RunLog(tmp_path / "state")
    connect = {"type": "net", "action": "connect", "name": b"api.test", "target": "192.0.2.1:443"}
    rename = {"action": "rename", "target": "/a", "destination": b"/b"}
    usual = [{"target": "/p"}, connect, rename]
    odd = {"write": {"target": "/p", "action": "write"},
           "reached": {**connect, "verdict": "ALLOWED"},
           "port": {**connect, "target": "192.0.2.1:22"},
           "moved": {**rename, "destination": b"/etc/cron.d/x"}}
    for name in "first", "second", *odd:
        log.start(name)
        for operation in usual + [odd[name]] if name in odd else usual:
            log.decide(name, **operation)
        log.end(name)
    with serving(log.state) as console:
        console.now()
        runs = console.json("/api/new")["runs"]
    assert {run["sandbox"]: [new["pattern"] for new in run["new"]] for run in runs} == {
        "write": ["/p"], "reached": ["api.test:443"], "port": ["api.test:22"],
        "moved": ["/a -> /etc/cron.d/x"]}


def test_neither_floods_nor_decoys_nor_losses_hide_a_run(tmp_path):
    log = RunLog(tmp_path / "state")
    names = [a + b for a in string.ascii_lowercase for b in string.ascii_lowercase][:300]
    flood = [f"/usr/{name}/{'x' * 4000}" for name in names]
    log.run("first", programs=flood)
    log.run("again", programs=flood + ["/usr/bin/nc"])
    log.run("decoys", denied=[f"/{name}/a/b" for name in names], programs=["/usr/bin/id"])
    log.start("lossy")
    log.add("lossy", type="loss", action="lost", count=1)
    with serving(log.state) as console:
        console.now()
        answer = console.json("/api/new?sort=started")
        whole, = console.json("/api/new?q=decoys&limit=1&findings=1000")["runs"]
    decoys, again = answer["runs"]
    assert [new["value"] for new in again["new"]] == ["(more than the index keeps)"]
    assert "/usr/bin/id" in [new["value"] for new in decoys["new"]]
    assert (len(decoys["new"]), decoys["new_total"], len(whole["new"])) == (20, 301, 301)
    assert answer["uncertain"] == 2


def test_the_odd_runs_come_first_among_noisy_ones(tmp_path):
    chance, log = random.Random(9), RunLog(tmp_path / "state")

    def noise(letters=string.ascii_lowercase):
        return "".join(chance.choices(letters, k=8))

    for number in range(300):
        name, work, task = f"r{number}", f"/srv/{noise()}/work", f"t{number // 30}"
        log.start(name, labels={"task": task, "sample": noise()}, variables={"WORKDIR": work})
        for program in f"{work}/a.out", f"/tmp/build-{noise()}/test", f"/opt/{task}/tool":
            log.execute(name, program)
        # No pattern can tell that the last of these is random.
        for target in f"/proc/{number}/mem", f"/var/tmp/tmp{noise()}", f"/data/cache/{noise()}":
            log.decide(name, target)
        log.decide(name, f"{noise()}.cdn.test", "ALLOWED", type="dns", action="resolve")
        if number == 100:
            log.execute(name, "/usr/bin/nc")
        if number == 160:
            log.decide(name, work.replace("/work", "/answers.json"))
        if number == 220:
            log.decide(name, "paste.test", type="dns", action="resolve")
        log.end(name)
    with serving(log.state) as console:
        console.now()
        runs = console.json("/api/new?limit=3")["runs"]
    assert [(run["sandbox"], run["new"][0]["kind"], run["new"][0]["pattern"]) for run in runs] == [
        ("r220", "host", "paste.test"), ("r160", "denial", "$WORKDIR/../answers.json"),
        ("r100", "program", "/usr/bin/nc")]
