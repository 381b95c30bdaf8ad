"""Starts `bailiff serve` on a free port of the loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

BINARY = os.path.abspath(os.environ.get("BAILIFF", Path(__file__).parents[2] / "build/bailiff"))
PATIENCE = 30


def eventually(look):
    """The first true value of look()."""
    deadline = time.monotonic() + PATIENCE
    while not (value := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Stream:
    def __init__(self, response):
        assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
        self.response, self.id = response, None

    def take(self, hosts=False):
        """The next message's kind and data."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            fields = dict(line.decode().rstrip("\n").split(": ", 1)
                          for line in iter(self.response.readline, b"\n"))
            self.id = fields.get("id", self.id)
            if hosts or fields["event"] != "hosts":
                return fields["event"], json.loads(fields["data"])
        raise AssertionError("no message came")

    def until(self, kind):
        messages = [self.take()]
        while messages[-1][0] != kind:
            messages.append(self.take())
        return messages


class Console:
    def __init__(self, process, index_dir):
        self.process, self.index_dir = process, index_dir
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        parts = urlsplit(self.url)
        self.port, self.token = parts.port, parts.fragment.removeprefix("token=")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def ask(self, path, method="GET", **headers):
        """With the token, unless that header is given. One that is None is left out."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        connection.request(method, path, headers={
            key.replace("_", "-"): value for key, value in headers.items() if value is not None})
        return connection.getresponse()

    def head_of(self, path):
        return (f"GET {path} HTTP/1.1\r\nHost: localhost\r\n"
                f"Authorization: Bearer {self.token}\r\n\r\n").encode()

    def json(self, path, status=200):
        response = self.ask(path)
        body = response.read()
        assert response.status == status, body
        return json.loads(body)

    def now(self, ready=lambda now: True):
        """/api/now, once the logs have been read and `ready` holds."""
        def look():
            now = self.json("/api/now")
            reading = "indexing" in now or any(host["reading"] for host in now["hosts"])
            return not reading and ready(now) and now

        return eventually(look)

    def host(self, ready=lambda host: True):
        return self.now(lambda now: ready(now["hosts"][0]))["hosts"][0]

    def stream(self, after=None):
        return Stream(self.ask("/api/stream" + (f"?after={after}" if after else "")))

    def status(self):
        """That of each thread, from /proc."""
        return [{key: value.strip() for key, _, value in
                 (line.partition(":") for line in (task / "status").read_text().splitlines())}
                for task in Path(f"/proc/{self.process.pid}/task").iterdir()]


@contextlib.contextmanager
def started(command, index_dir=None, prepare=None, **options):
    """The index goes where the console's own user can reach it, which pytest's folders are not."""
    with tempfile.TemporaryDirectory() as fresh:
        os.chmod(fresh, 0o755)
        os.chown(fresh, options.get("user", -1), -1)
        index_dir = index_dir or fresh
        if prepare:
            prepare(index_dir)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                              env={**os.environ, "BAILIFF_INDEX_DIR": index_dir},
                              **options) as process:
            try:
                yield Console(process, index_dir)
                assert process.poll() is None, process.stderr.read()
            finally:
                process.terminate()


def serving(*states, flags=(), binary=BINARY, **options):
    return started([binary, "serve", "--listen=127.0.0.1:0", *flags,
                    *(f"--state-dir={state}" for state in states)], **options)
