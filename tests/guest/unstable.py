"""Caches a root of Debian unstable, and prints its path: python3 -m tests.guest.unstable.

It has the newest systemd and container engines, for tests/system/boot.sh to mount over the guest's
own. To move on to later versions, delete the folder.
"""

from pathlib import Path

from .archive import _sources
from .cache import cached, print_path
from .host import output_of

# Debian 13 has those of the package's libraries that unstable has since replaced.
SUITES = ["sid", "trixie"]
ENGINES = ["systemd", "systemd-resolved", "libnss-resolve", "dbus-daemon", "containerd", "runc",
           "crun", "docker.io", "docker-cli", "docker-buildx", "docker-compose", "podman",
           "netavark", "aardvark-dns", "iptables", "nftables"]
FOR_TESTS = ["python3-pytest", "busybox-static", "dnsmasq-base", "iproute2", "kmod", "procps",
             "openssl", "ca-certificates", "curl", "git", "gcc", "libc6-dev", "make", "mount"]
LIBRARIES = ["libbpf1", "libcap2", "libcurl4t64", "libevent-core-2.1-7t64", "libjansson4",
             "libevent-extra-2.1-7t64", "libldns3t64", "libncursesw6", "libprotobuf-c1",
             "libseccomp2", "libsodium23", "libyaml-0-2", "libnghttp2-14", "libsqlite3-0",
             "e2fsprogs"]


def _make(root: Path) -> None:
    # mmdebstrap would ignore how this machine reaches its mirror, as through a proxy.
    (reach := root.with_name("apt.conf")).write_text(output_of("apt-config", "dump", "Acquire"))
    output_of("mmdebstrap", "--variant=essential", "--dpkgopt=force-unsafe-io", f"--aptopt={reach}",
              f"--include={','.join(ENGINES + FOR_TESTS + LIBRARIES)}", "sid", root,
              *_sources(SUITES).splitlines())


def fetch() -> Path:
    return cached("unstable", "making a root of Debian unstable, which takes some minutes", _make)


if __name__ == "__main__":
    print_path("unstable", fetch)
