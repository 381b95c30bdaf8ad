"""An HTTPS server and its name server, on the guest's second host."""

import contextlib
import functools
import http.server
import socket
import ssl
import threading
import types
from pathlib import Path

from harness import SCRATCH
from machine import sh
from network import FAR, bound, far_host
from resolvers import Dnsmasq

CI_HOST, ADDRESS = "ci.test", "203.0.113.70"
SITE = SCRATCH / "site"
CERTIFICATE = Path("/etc/ssl/certs/ci-test.pem")


def publish(repository, files):
    source = SCRATCH / f"source-{repository}"
    source.mkdir()
    for name, text in files.items():
        (source / name).write_text(text)
    sh(f"git init -qb main; git add .; git -c user.name=ci -c user.email=ci@example.com commit -qm "
       f"job; git update-server-info; mv .git {SITE}/{repository}", cwd=source)


@contextlib.contextmanager
def ci_server():
    SITE.mkdir()
    sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ci -keyout "
       f"site.key -out {CERTIFICATE} -addext subjectAltName=DNS:{CI_HOST},DNS:other.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, SCRATCH / "site.key")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=SITE)
    with http.server.ThreadingHTTPServer((ADDRESS, 443), handler, False) as server, \
            contextlib.closing(Dnsmasq([FAR], f"--host-record={CI_HOST},other.test,{ADDRESS}",
                                       "--local=/test/", namespace=far_host())) as resolver:
        server.socket.close()
        server.socket = context.wrap_socket(bound(ADDRESS, 443, socket.SOCK_STREAM, far_host()),
                                            True)
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path("/etc/resolv.conf").write_text(f"nameserver {FAR}\n")
        yield types.SimpleNamespace(host=ADDRESS, namespace=far_host(), certificate=CERTIFICATE,
                                    resolver=resolver, publish=publish)
        Path("/etc/resolv.conf").write_text("")
        server.shutdown()
