"""The console's routes, and that its two pages in the manual are true."""

import fcntl
import http.client
import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from indexed import SECOND, RunLog
from logbook import HOSTILE, ROOT
from monitoring import free_port
from sealed import Host
from serving import BINARY, Stream, eventually, serving

API = (ROOT / "docs/console-api.md").read_text()
SERVICE = (ROOT / "docs/console-service.md").read_text()
WORDS = set(re.findall(r"`([\w-]+)`", API))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    top = tmp_path_factory.mktemp("logs")
    first = RunLog(top / "a", now=time.time_ns() - 600 * SECOND)
    for name, denied in ("one", []), ("two", []), ("odd", ["/etc/shadow"]):
        first.run(name, denied, labels={"task": "a b&c"}, command=[b"make"], template_digest=b"t")
    first.start("live")
    (first.state / "export").mkdir()
    shutil.copy(ROOT / "tests/samples/cursor-v1.json", first.state / "export/siem.json")
    first.add(type="agent", action="export-failed", target=b"witness w.test", detail="down")
    second = RunLog(top / "b", "logb", "b.test")
    second.run("one", [HOSTILE])
    return first, second


@pytest.fixture(scope="module")
def console(logs):
    with serving(*(log.state for log in logs)) as console:
        console.now()
        yield console


def names(runs):
    return [run["sandbox"] for run in runs]


def test_each_list_has_its_route(console):
    now = console.now()
    assert (names(now["live"]), len(now["ended"]), len(now["chart"])) == (["live"], 4, 60)
    assert names(console.json("/api/runs?label=task%3Da+b%26c&sort=name")["runs"]) == [
        "odd", "one", "two"]
    assert [(group["value"], group["runs"]) for group in
            console.json("/api/groups?label=task")["groups"]] == [("a b&c", 3)]
    assert names(console.json("/api/new")["runs"]) == ["odd"]
    assert names(console.json("/api/runs?target=" + quote(b'\xff\n"'))["runs"]) == ["one"]


def test_a_run_is_what_show_prints(bailiff, console, logs):
    for log in logs:
        shown = bailiff("show", "one", "--json", "--state-dir", log.state).stdout
        assert console.json(f"/api/runs/{log.host}/one") == json.loads(shown)
    assert console.json("/api/runs/-/odd")["host"] == "a.test"


@pytest.mark.parametrize("path, status", [
    ("runs?sort=height", 400), ("runs?limit=501", 400), ("new?nonsense=1", 400), ("now?a=b", 400),
    ("runs/-/one?a=b", 400), ("runs/-/one%00more", 400), ("runs/-/none", 404), ("runs/-/", 404),
    ("runs/b.test/odd", 404), ("runs/odd", 404), ("runs/-/..%2F..%2Fhost.key", 404), ("", 404)])
def test_a_wrong_question_gets_a_reason(console, path, status):
    assert list(console.json(f"/api/{path}", status)) == ["error"]


def test_a_run_is_verified_after_the_privileges_are_gone(tmp_path):
    host = Host(tmp_path / "state")
    host.run("box")
    (host.state / "checkpoint").write_bytes(host.seal())
    host.state.chmod(0o700)
    with serving(host.state) as console:
        assert console.json("/api/runs/-/box")["verification"]["state"] == "verified"


def test_while_the_index_is_held_up_it_says_so_and_the_rest_works(tmp_path):
    log = RunLog(tmp_path)
    log.run("box", ["/first"])
    locks = []

    def hold_up(index_dir):
        """The index is opened under a lock on its folder, which an earlier console leaves."""
        with serving(log.state, index_dir=index_dir) as earlier:
            earlier.now()
        [folder] = Path(index_dir).iterdir()
        locks.append(os.open(folder, os.O_RDONLY))
        fcntl.flock(locks[0], fcntl.LOCK_EX)
        log.run("later")

    with serving(log.state, prepare=hold_up) as console:
        for path in "runs", "groups", "new":
            assert console.json(f"/api/{path}", 503)["indexing"] == {"percent": 0}
        now = eventually(lambda: (now := console.json("/api/now"))["latest"] and now)
        assert "indexing" in now and "ended" not in now
        assert console.json("/api/runs/-/later")["sandbox"] == "later"
        stream = console.stream(now["stream_id"])
        log.decide(log.start("live"), "/second")
        assert stream.until("denial")[-1][1]["target"] == "/second"
        os.close(locks[0])
        assert names(console.now()["ended"]) == ["later", "box"]


def test_an_index_that_cannot_be_written_is_never_served_stale(tmp_path):
    log = RunLog(tmp_path)
    with serving(log.state) as console:
        console.now()
        [folder] = Path(console.index_dir).iterdir()
        folder.chmod(0o755)
        for file in folder.iterdir():
            file.unlink()
        log.run("box")
        now = eventually(lambda: (now := console.json("/api/now")).get("indexing", {}).get("error")
                         and now)
        assert "not private" in now["indexing"]["error"] and "ended" not in now
        assert "not private" in console.json("/api/runs", 503)["error"]
        folder.chmod(0o700)
        assert names(console.now()["ended"]) == ["box"]


def test_clients_that_leave_before_their_answers_do_no_harm(console):
    for path in ["/api/runs", "/api/runs/-/odd", "/api/now", "/api/stream"] * 20:
        with console.connect() as client:
            client.sendall(console.head_of(path))
    eventually(lambda: console.ask("/api/runs").status == 200)


def keys_of(value):
    if isinstance(value, list):
        return set().union(*map(keys_of, value))
    if not isinstance(value, dict):
        return set()
    # Other pages describe what is inside these.
    return {key.removesuffix("_base64") for key in value}.union(*(
        keys_of(inner) for key, inner in value.items()
        if key not in ("latest", "labels", "totals", "by")))


def test_the_manual_has_each_path_and_key_and_no_other(console):
    paths = re.findall(r"^\| \[?`(/api/[^`]*)`", API, re.M)
    routes = re.findall(r'\{ "(\w+)", (\d), answer_',
                        (ROOT / "agent/reports/console/api.c").read_text())
    assert set(paths) == {"/api/stream", "/api/session"} | {
        f"/api/{name}" + "/HOST/ID" * (further != "0") for name, further in routes}
    given = keys_of([console.json(f"/api/{path}")
                     for path in ("now", "runs", "groups?by=task", "new", "session")])
    assert given <= WORDS
    listed = {key for table in re.findall(r"^\| Key.*?\n\n", API, re.M | re.S)
              for cell in re.findall(r"^\| (`.*?) \|", table, re.M)
              for key in re.findall(r"`(\w+)`", cell)}
    # These logs have no digest or caller, and their index is ready.
    assert listed - given <= {"indexing", "behind", "policy_digest", "pid", "uid", "gid", "origin"}


def test_the_manual_has_each_parameter_and_value(console):
    for path in "runs?sort", "groups?sort", "new?sort", "new?kind", "runs?outcome", "runs?order":
        choices = console.json(f"/api/{path}=x", 400)["error"].partition("; use ")[2]
        assert set() < set(re.split(", | or ", choices)) <= WORDS, path
    table = re.search(r"^\| Parameter.*?\n\n", API, re.M | re.S)[0]
    for name in re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.M))):
        value = {"outcome": "live", "since": "2h", "until": "2h"}.get(name, "1")
        for path in "runs", "groups", "new":
            assert "total" in console.json(f"/api/{path}?{name}={value}")


def test_the_manuals_unit_and_proxy_serve_a_live_denial_over_tls(tmp_path):
    def block(kind):
        return re.search(rf"```{kind}\n(.*?)```", SERVICE, re.S)[1]

    log, port = RunLog(tmp_path / "state"), free_port()
    subprocess.run(block("sh").removeprefix("sudo ").replace("/var/lib/bailiff", str(tmp_path)),
                   shell=True, check=True)
    unit = tmp_path / "bailiff-console.service"
    unit.write_text(block("ini").replace("/usr/bin/bailiff", BINARY)
                    .replace("/var/lib/bailiff", str(tmp_path)))
    said = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert said.returncode == 0 and unit.name not in said.stderr, said.stderr
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=console.example.com",
                    "-keyout", "console.key", "-out", "console.pem"],
                   cwd=tmp_path, check=True, capture_output=True)
    _, _, _, listen, *flags = shlex.split(re.search("ExecStart=(.*)", unit.read_text())[1])
    with serving(log.state, flags=flags) as console:
        site = re.sub(r"/etc/ssl/\w+", str(tmp_path), block("nginx"))
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{" + "".join(
                f"{kind}_temp_path {tmp_path};"
                for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")) +
            f"access_log {tmp_path}/access;" +
            site.replace(listen, f"127.0.0.1:{console.port}")
            .replace("listen 443", f"listen 127.0.0.1:{port}") + "}")
        token = (tmp_path / "console.token").read_text().strip()
        trust = ssl.create_default_context(cafile=tmp_path / "console.pem")

        def ask(path):
            connection = http.client.HTTPConnection("console.example.com")
            connection.sock = trust.wrap_socket(socket.create_connection(("127.0.0.1", port), 10),
                                                server_hostname="console.example.com")
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            return connection.getresponse()

        with subprocess.Popen([Path(BINARY).with_name("tools") / "nginx", "-e", tmp_path / "errors",
                               "-c", tmp_path / "nginx.conf"]) as nginx:
            try:
                eventually((tmp_path / "pid").exists)
                assert "; Secure" in ask("/api/session").headers["Set-Cookie"]
                stream = Stream(ask("/api/stream"))
                log.decide(log.start("box"), "/no")
                assert stream.until("denial")[-1][1]["target"] == "/no"
            finally:
                nginx.kill()
    assert token not in (tmp_path / "access").read_text()
