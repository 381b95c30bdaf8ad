"""Name servers for the tests: Debian's dnsmasq, and one that plays what dnsmasq cannot."""

import contextlib
import re
import socket
import struct
import subprocess
import threading

from harness import SCRATCH, serial, wait_for
from network import bound, far_host

A, CNAME, TXT, AAAA, OPT, ANY = 1, 5, 16, 28, 41, 255
FORMERR, SERVFAIL, NXDOMAIN, NOTIMP = 1, 2, 3, 4


def wire(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def record(name, kind, data, ttl=300):
    return wire(name) + struct.pack("!HHIH", kind, 1, ttl, len(data)) + data


def address(name, host, ttl=300):
    return record(name, A, socket.inet_aton(host), ttl)


def query(name, kind=A, number=7, extra=()):
    return (struct.pack("!6H", number, 0x100, 1, 0, 0, len(extra)) + wire(name) +
            struct.pack("!HH", kind, 1) + b"".join(extra))


def configured(resolv_conf, hosts="127.0.0.1 localhost\n", namespace=None):
    """A prefix for a command that is to see these files, and that network namespace."""
    folder = SCRATCH / f"names-{next(serial)}"
    folder.mkdir()
    (folder / "resolv.conf").write_text(resolv_conf)
    (folder / "hosts").write_text(hosts)
    script = f'for n in resolv.conf hosts; do mount -B {folder}/$n /etc/$n; done; exec "$@"'
    return [*(["nsenter", f"--net={namespace}"] if namespace else []),
            "unshare", "--mount", "sh", "-ec", script, "sh"]


class Dnsmasq:
    def __init__(self, hosts, *options, namespace=None):
        self.log = SCRATCH / f"dnsmasq-{next(serial)}.log"
        self.process = subprocess.Popen([
            *(["nsenter", f"--net={namespace}"] if namespace else []), "dnsmasq", "-k",
            "-u", "root", "--conf-file=", "--pid-file=", "--no-resolv", "--no-hosts", "-z",
            "--log-queries", f"--log-facility={self.log}", "--local-ttl=300",
            *(f"--listen-address={host}" for host in hosts), *options])
        wait_for(lambda: self.log.exists() and "started" in self.log.read_text())

    def asked(self):
        return re.findall(r"query\[.*?\] (.*) from", self.log.read_text())

    def close(self):
        self.process.terminate()
        self.process.wait()


class Scripted:
    """On the far host. `answers` maps a name to a function that gives its records, or a message."""

    def __init__(self, host):
        self.socket = bound(host, 53, socket.SOCK_DGRAM, far_host())
        self.answers, self.queries = {}, []
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        while (received := self.socket.recvfrom(65535))[1]:
            asked, caller = received
            self.queries.append(asked)
            end = asked.index(b"\0", 12) + 5
            play = next((play for name, play in self.answers.items()
                         if asked[12:end - 4] == wire(name)), None)
            answer = play() if play else None
            if isinstance(answer, list):
                answer = (struct.pack("!5H", 0x8180, 1, len(answer), 0, 0) + asked[12:end] +
                          b"".join(answer))
            if answer is not None:
                self.socket.sendto(asked[:2] + answer, caller)

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()
