"""Whom the console answers, what a client can hold, and what the server gives up."""

import base64
import contextlib
import hashlib
import os
import pwd
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from logbook import ROOT, Log
from serving import BINARY, eventually, serving

TOKEN = "0123456789abcdef" * 2
PATHS = ["/", "/runs?q=a", "/new", "/run/box-id", "/static/index.html", "/nowhere", "/api/now",
         "/api/stream", "/api/session", "/api/runs", "/api/runs/-/box-id", "/api/nowhere"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("state"))
    log.decide(log.start("box"), "/private/answer")
    with serving(log.state, flags=["--allow-host=Console.example.com"]) as console:
        console.now()
        yield console


def rest_of(client):
    received = b""
    with contextlib.suppress(ConnectionError):
        while piece := client.recv(65536):
            received += piece
    return received


def exchange(console, request):
    with console.connect() as client:
        with contextlib.suppress(ConnectionError):
            client.sendall(request)
        return rest_of(client)


def token_file(folder, content=TOKEN.encode(), mode=0o600):
    (folder / "token").write_bytes(content)
    (folder / "token").chmod(mode)
    return f"--token-file={folder}/token"


def test_it_prints_its_address_with_a_fresh_token_in_the_fragment(console, tmp_path):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#token=[0-9a-f]{48}", console.url)
    with serving(Log(tmp_path).state) as other:
        assert other.token != console.token
    assert other.process.returncode == 0


def test_every_request_needs_the_token(console):
    token = console.token
    for path in PATHS:
        for given in (None, "Bearer", "Bearer " + token[:-1], f"Bearer {token}0", token,
                      f"Basic {token}", "Bearer " + token[::-1]):
            response = console.ask(path, Authorization=given)
            assert response.status == 401 and b"/private" not in response.read()
    assert console.ask(f"/api/now?token={token}", Authorization=None).status == 401
    assert b"/private/answer" in console.ask("/api/now", Authorization=f"bearer {token}").read()


def test_the_cookie_that_other_ports_see_opens_only_the_pages(console):
    cookie, *flags = console.ask("/api/session").headers["Set-Cookie"].split("; ")
    assert console.token not in cookie and {"HttpOnly", "SameSite=Lax"} <= set(flags)
    name, value = cookie.split("=")
    for path in PATHS[:5]:
        assert [console.ask(path, Authorization=None, Cookie=given).status for given in (
            cookie, f"a=b; {name}=forged; {cookie}; c=d", cookie[:-1], f"{name}=")
            ] == [200, 200, 401, 401]
    for given in None, f"Bearer {value}":
        response = console.ask("/api/now", Authorization=given, Cookie=cookie)
        assert response.status == 401 and "Max-Age=0" in response.headers["Set-Cookie"]


def test_only_its_own_names_are_answered(console):
    for host in "localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:8", "console.example.com:443":
        assert console.ask("/api/now", Host=host).status == 200, host
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "192.0.2.1", "",
                 "other.test@localhost", "localhost/x", "localhost:x", "a.console.example.com"):
        response = console.ask("/api/now", Host=host)
        assert response.status == 421 and b"--allow-host" in response.read(), host
    assert b" 421 " in exchange(console, console.head_of("/").replace(b"Host", b"Other"))


def test_only_get_and_head_are_served(console):
    for method in "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "TRACE":
        response = console.ask("/api/now", method, Origin="https://other.test")
        assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")
        assert not any(name.startswith("Access-Control") for name in response.headers)
    for path in "/", "/api/now", "/api/stream":
        head, body = exchange(console, console.head_of(path).replace(b"GET", b"HEAD")).split(
            b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200") and body == b""


@pytest.mark.parametrize("headers", [{}, {"Authorization": None}, {"Host": "other.test"}])
def test_every_answer_has_the_protective_headers(console, headers):
    for path in PATHS:
        with console.ask(path, **headers) as response:
            policy = response.headers["Content-Security-Policy"]
            assert {"default-src 'none'", "frame-ancestors 'none'", "base-uri 'none'"} <= set(
                policy.split("; ")) and "unsafe" not in policy
            assert {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer",
                    "X-Content-Type-Options": "nosniff",
                    "Cross-Origin-Resource-Policy": "same-origin"}.items() <= set(
                        response.headers.items())


def test_the_sign_in_page_may_run_its_own_script_and_style(console):
    response = console.ask("/run/box-id", Authorization=None)
    parts = re.findall(rb"<(script|style)[^>]*>(.*?)</\1>", response.read(), re.S)
    assert len(parts) == 2
    for kind, text in parts:
        digest = base64.b64encode(hashlib.sha256(text).digest()).decode()
        assert f"{kind.decode()}-src 'sha256-{digest}'" in response.headers[
            "Content-Security-Policy"]


def test_it_serves_the_files_that_are_built_in_and_no_other(console):
    pages = Path(__file__).parents[2] / "agent/reports/console/pages"
    kinds = {".html": "text/html", ".css": "text/css", ".js": "text/javascript",
             ".svg": "image/svg+xml"}
    for file in set(pages.iterdir()) - set(pages.glob("*.d.ts")):
        response = console.ask(f"/static/{file.name}")
        assert response.read() == file.read_bytes()
        assert response.headers.get_content_type() == kinds[file.suffix]
    assert console.ask("/run/anything").read() == (pages / "index.html").read_bytes()
    for path in "/static/", "/static/../sign-in/page.html", "/static/%2e%2e/guard.c", "/etc/passwd":
        assert console.ask(path).status == 404


def test_bad_and_oversized_requests_end_only_their_own_connection(console):
    head = console.head_of("/api/now")
    for request in (b"\x16\x03\x01 not HTTP\r\n\r\n", b"GET /" + b"a" * 100_000,
                    head[:-2] + b"A: b\r\n" * 10_000 + b"\r\n",
                    head[:-2] + b"Content-Length: 9\r\n\r\n123456789",
                    head[:-2] + b"Transfer-Encoding: chunked\r\n\r\n" + b"0" * 100_000):
        assert b" 200 " not in exchange(console, request)
    assert exchange(console, head * 20).count(b"HTTP/1.1 200") == 1
    # A stream goes on only while its client stays nearly silent.
    exchange(console, console.head_of("/api/stream") + b"a" * 100_000)
    for query in "q", "q=a%00b", "=":
        assert "error" in console.json(f"/api/stream?{query}", 400)


def test_a_trickle_meets_the_deadline_and_a_stream_does_not(console):
    stream = console.stream()
    with console.connect() as client, contextlib.suppress(ConnectionError):
        client.sendall(b"GET / HTTP/1.1\r\nA: ")
        for _ in range(40):
            if select.select([client], [], [], 0.25)[0]:
                break
            client.sendall(b"a")
        else:
            pytest.fail("the connection is still open")
        assert rest_of(client) == b""
    # One comes every two seconds, so the last of these came after the deadline.
    assert [stream.take(hosts=True)[0] for _ in range(4)] == ["hosts"] * 4


def test_idle_strangers_make_room_for_those_with_the_token(tmp_path):
    log = Log(tmp_path)
    with serving(tmp_path) as console, contextlib.ExitStack() as clients:
        stream = console.stream()
        idle = [clients.enter_context(console.connect()) for _ in range(300)]
        began = time.monotonic()
        assert console.json("/api/now")["hosts"]
        assert idle[0].recv(1) == b"" and time.monotonic() - began < 4
        assert select.select([idle[-1]], [], [], 0)[0] == []
        log.start("box")
        assert stream.take()[0] == "start"


def test_a_request_ahead_of_a_burst_is_read_before_room_is_made(console):
    with contextlib.ExitStack() as clients:
        console.process.send_signal(signal.SIGSTOP)
        try:
            first, *_ = [clients.enter_context(console.connect()) for _ in range(300)]
            first.sendall(console.head_of("/api/now"))
        finally:
            console.process.send_signal(signal.SIGCONT)
        assert rest_of(first).startswith(b"HTTP/1.1 200")


def test_streams_are_limited_and_one_that_leaves_frees_its_place(tmp_path):
    with serving(Log(tmp_path).state) as console:
        streams = [console.stream() for _ in range(64)]
        assert "too many" in console.json("/api/stream", 503)["error"]
        assert console.json("/api/now")["hosts"]
        streams[0].response.close()
        eventually(lambda: console.ask("/api/stream").status == 200)


@pytest.mark.parametrize("content", [TOKEN, TOKEN + "\n", f"\ufeff{TOKEN}\r\n"])
def test_a_token_from_a_file_is_used_and_not_printed(tmp_path, content):
    with serving(Log(tmp_path).state, flags=[token_file(tmp_path, content.encode())]) as console:
        assert console.url == f"http://127.0.0.1:{console.port}/"
        assert console.ask("/api/now", Authorization=f"Bearer {TOKEN}").status == 200
        assert console.ask("/api/now").status == 401


@pytest.mark.parametrize("content, mode, said", [
    (b"", 0o600, "one word of 32"), (b"hunter2\n", 0o600, "one word of 32"),
    (TOKEN.encode() + b" more", 0o600, "one word"), (TOKEN.encode("utf-16"), 0o600, "one word"),
    (TOKEN.encode(), 0o644, "open to every user")])
def test_a_weak_token_is_refused(bailiff, tmp_path, content, mode, said):
    done = bailiff("serve", "--listen=127.0.0.1:0", token_file(tmp_path, content, mode))
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr
    assert TOKEN not in done.stderr


def test_wrong_options_are_explained(bailiff, console):
    for flag, said in [("--listen=9470", "an address and a port"),
                       ("--listen=127.0.0.1:99999", "an address and a port"),
                       ("--listen=console.test:80", "an address and a port"),
                       (f"--listen=127.0.0.1:{console.port}", "choose another port"),
                       ("--allow-host=https://a.test", "not one host's name"),
                       ("--allow-host=*.a.test", "not one host's name"),
                       ("--state-dir=misspelt", "misspelt: No such file")]:
        done = bailiff("serve", flag)
        assert (done.returncode, done.stdout) == (2, "") and said in done.stderr, flag


def assert_confined(console):
    threads = console.status()
    assert len(threads) > 1
    for thread in threads:
        assert "0" not in thread["Uid"].split() + thread["Gid"].split()
        assert {thread[key] for key in ("CapPrm", "CapEff", "CapAmb")} == {"0" * 16}
        assert (thread["NoNewPrivs"], thread["Seccomp"]) == ("1", "2")


def snapshot(folder):
    return {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_it_gives_up_its_privileges_and_changes_nothing(tmp_path):
    log = Log(tmp_path)
    log.decide(log.start("box"), "/first")
    before = snapshot(tmp_path)
    with serving(tmp_path) as console:
        assert console.now()["latest"][0]["target"] == "/first"
        assert_confined(console)
    assert snapshot(tmp_path) == before


def log_group():
    """That of an installation, or else the fixed one."""
    return next((user.pw_gid for user in pwd.getpwall() if user.pw_name == "bailiff-log"), 65521)


@needs_root
def test_in_place_of_root_it_follows_what_comes_and_goes_in_a_private_directory(tmp_path):
    def as_an_agent_leaves_it():
        for path in *tmp_path.glob("log/*"), tmp_path / "log":
            os.chown(path, 4000, log_group())
            path.chmod(0o750 if path.is_dir() else 0o640)

    tmp_path.chmod(0o700)
    with serving(tmp_path) as console:
        stream = console.stream(console.now()["stream_id"])
        for log_id in "first", "second":
            log = Log(tmp_path, log_id)
            box = log.start("box")
            as_an_agent_leaves_it()
            for turn in range(2):
                log.decide(box, f"/{log_id}/{turn}")
                assert stream.until("denial")[-1][1]["target"] == f"/{log_id}/{turn}"
                log.rotate(compress=True)
                as_an_agent_leaves_it()
            (tmp_path / "log").rename(tmp_path / log_id)
        (tmp_path / "export").mkdir()
        shutil.copy(ROOT / "tests/samples/cursor-v1.json", tmp_path / "export/siem.json")
        assert console.host(lambda host: host["exporters"])["exporters"][0]["name"] == "siem"
        [child] = subprocess.check_output(["pgrep", "-P", str(console.process.pid)]).split()
        opener = Path("/proc", child.decode())
        status = (opener / "status").read_text()
        assert "Seccomp:\t2" in status and re.search("CapPrm:\t0{15}[04]", status)
        assert os.listdir(opener / "fd") == ["0"]
    eventually(lambda: not (opener / "fd/0").exists())


@needs_root
@pytest.mark.parametrize("group", [0, 4001])
def test_it_joins_no_group_that_a_log_chooses(bailiff, tmp_path, group):
    folder = Log(tmp_path).state / "log"
    os.chown(folder, 0, group)
    folder.chmod(0o750)
    done = bailiff("serve", "--listen=127.0.0.1:0", "--state-dir", tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and f"chgrp -R {log_group()}" in done.stderr


@needs_root
def test_another_users_link_leads_into_no_private_directory(bailiff, tmp_path):
    log = Log(tmp_path / "private")
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/log").symlink_to(log.state / "log")
    with serving(tmp_path / "copy") as console:
        assert not console.host()["problems"]
    os.chown(tmp_path / "copy", 4000, 4000)
    done = bailiff("serve", "--listen=127.0.0.1:0", "--state-dir", tmp_path / "copy")
    assert done.returncode == 2 and "cannot open the log" in done.stderr


@needs_root
def test_it_needs_no_root():
    with tempfile.TemporaryDirectory() as top:
        binary = shutil.copy(BINARY, top)
        shutil.copy(BINARY + "-console", top)
        log = Log(Path(top, "state"))
        log.decide(log.start("box"), "/mine")
        os.chown(top, 4000, 4000)
        with serving(log.state, binary=binary, user=4000, group=4000, extra_groups=[]) as console:
            assert console.now()["latest"][0]["target"] == "/mine"
            assert console.status()[0]["Uid"].split() == ["4000"] * 4
            assert_confined(console)
