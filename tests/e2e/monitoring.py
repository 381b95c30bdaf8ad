"""What the tests of monitoring talk to, natively and in a guest: a collector, tmux, a scrape."""

import gzip
import http.client
import http.server
import itertools
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import BINARY, wait_for

TOOLS = Path(os.environ.get("BAILIFF", BINARY)).resolve().parent / "tools"
serial = itertools.count()


def tool(name):
    assert (TOOLS / name).exists(), f"run: make {os.path.relpath(TOOLS)}"
    return TOOLS / name


def otlp():
    """OpenTelemetry's own classes for a request and its response."""
    folder = str(tool("opentelemetry").parent)
    if folder not in sys.path:
        sys.path.append(folder)
    from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
    return logs_service_pb2


def plain(value):
    """An AnyValue as JSON would have it."""
    kind = value.WhichOneof("value")
    if kind == "kvlist_value":
        return pairs(value.kvlist_value.values)
    if kind == "array_value":
        return [plain(item) for item in value.array_value.values]
    return kind and getattr(value, kind)


def pairs(items):
    return {item.key: plain(item.value) for item in items}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def make_certificates(folder):
    """NAME.pem and NAME.key. The CA signs all but the stranger's."""
    for name, address in [("ca", None), ("stranger", "127.0.0.1"), ("server", "127.0.0.1"),
                          ("misnamed", "192.0.2.1"), ("client", None)]:
        signer = [] if name in ("ca", "stranger") else ["-CA", "ca.pem", "-CAkey", "ca.key"]
        names = ["-addext", f"subjectAltName=IP:{address}"] if address else []
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                        f"/CN={name}.test", "-keyout", f"{name}.key", "-out", f"{name}.pem",
                        *signer, *names], cwd=folder, check=True, capture_output=True)
    return folder


class Request:
    def __init__(self, handler):
        self.time, self.path, self.headers = time.time(), handler.path, handler.headers
        self.raw = handler.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Type"] == "application/json":
            self.bodies = [json.loads(self.raw)]
            return
        zipped = self.headers["Content-Encoding"] == "gzip"
        message = otlp().ExportLogsServiceRequest.FromString(
            gzip.decompress(self.raw) if zipped else self.raw)
        [logs] = message.resource_logs
        self.resource = pairs(logs.resource.attributes)
        self.records = list(logs.scope_logs[0].log_records)
        self.bodies = [plain(record.body) for record in self.records]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        collector, request = self.server.collector, Request(self)
        reply = collector.script.pop(0) if collector.script else collector.usual
        reply = reply(request) if callable(reply) else reply
        collector.requests.append(request)
        if reply in ("hang", "drop"):
            # "drop" keeps the records and loses the answer, which is what makes repeats.
            if reply == "drop":
                collector.bodies += request.bodies
            else:
                collector.closing.wait(120)
            self.close_connection = True
            return
        status, headers, body = reply
        if status == 200:
            collector.bodies += request.bodies
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def server_bind(self):
        """Without the lookup of the host's own name."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def get_request(self):
        connection, address = super().get_request()
        self.collector.connections.append(connection)
        return connection, address

    def handle_error(self, *args):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(*args)


class Receiver:
    """A receiver on loopback. It plays `script`, then answers each request with `usual`.

    A reply may be a function of the request.
    """

    OK = (200, {}, b"")

    def __init__(self, *script, tls=None):
        self.script, self.usual, self.tls = list(script), self.OK, tls
        self.requests, self.bodies, self.connections = [], [], []
        self.port, self.server = free_port(), None
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        self.closing = threading.Event()
        self.server = Server(("127.0.0.1", self.port), Handler)
        self.server.collector = self
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self, *_):
        if self.server:
            self.closing.set()
            self.server.shutdown()
            self.server.server_close()
            self.server = None
        for connection in self.connections:
            try:
                connection.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass

    __enter__, __exit__ = start, stop


class Collector(Receiver):
    """A receiver of OTLP."""

    def __init__(self, *script, tls=None):
        otlp()
        super().__init__(*script, tls=tls)

    def events(self, log_id=None):
        """The log's records, in order and without repeats. A repeat must equal the original."""
        seen = {}
        for body in list(self.bodies):
            if "seq" in body and log_id in (None, body["log_id"]):
                assert seen.setdefault((body["log_id"], body["seq"]), body) == body
        return [seen[key] for key in sorted(seen)]


def get(port, path, method="GET"):
    """The status and the text, or None while nothing listens."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except ConnectionError:
        return None
    finally:
        connection.close()


def scrape(port):
    _, text = wait_for(lambda: get(port, "/metrics"))
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("bailiff_"): int(value) for name, value in samples}


class Terminal:
    """A command in a tmux server of its own."""

    def __init__(self, command, width, height, **environment):
        self.socket = f"bailiff-test-{os.getpid()}-{next(serial)}"
        settings = [f"{name}={value}" for name, value in
                    {"LC_ALL": "C.UTF-8", "NO_COLOR": "", **environment}.items()]
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", width, "-y", height, "env",
                  *settings, "sh", "-c", '"$@"; echo "status $?"; read _', "sh", *command)

    def tmux(self, *args):
        return subprocess.check_output(["tmux", "-u", "-L", self.socket, *map(str, args)],
                                       text=True, timeout=60)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, condition, *flags):
        """Waits for a screen that holds a text, or that satisfies a function of its lines."""
        def look():
            self.screen = self.tmux("capture-pane", "-p", *flags)
            lines = self.screen.split("\n")[:-1]
            good = condition in self.screen if isinstance(condition, str) else condition(lines)
            return good and lines

        try:
            return wait_for(look, 30)
        except AssertionError:
            raise AssertionError(f"the screen is:\n{self.screen}") from None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
