"""Caches a root for `run --root`, and prints its path: python3 -m tests.guest.roots NAME.

Each has the libraries' headers too, so that bailiff can be built for it. Nothing is installed here.
"""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from .archive import _sources
from .cache import cached, print_path
from .host import CHECKOUT, output_of

FOR_TESTS = ["busybox-static", "python3-pytest", "iproute2", "kmod", "mount", "nftables", "procps",
             "attr", "acl", "util-linux"]
# What a cross-build takes from this machine.
TOOLS = {"gcc", "make", "pkg-config", "clang", "llvm", "bpftool", "protobuf-c-compiler"}
# What is in every Debian system, and so in no package's dependencies.
ESSENTIAL = ["base-files", "base-passwd", "bash", "bsdutils", "coreutils", "dash", "grep",
             "libc-bin", "mawk", "sed", "tar"]


def _build_packages() -> list[str]:
    listing = output_of("sh", CHECKOUT / "scripts/packages.sh", "--list", "build")
    return listing.splitlines()[0].split()[1:]


def _bootstrap(
    root: Path, suite: str, architecture: str, variant: str, packages: list[str]
) -> None:
    # mmdebstrap would ignore how this machine reaches its mirror, as through a proxy.
    (reach := root.with_name("apt.conf")).write_text(output_of("apt-config", "dump", "Acquire"))
    output_of("mmdebstrap", f"--variant={variant}", f"--architectures={architecture}",
              "--dpkgopt=force-unsafe-io", "--skip=check/qemu", f"--aptopt={reach}",
              f"--include={','.join(packages)}", suite, root,
              *_sources([suite], architecture).splitlines())


def _make_debian13(root: Path) -> None:
    _bootstrap(root, "trixie", "amd64", "essential", _build_packages() + FOR_TESTS)


def _make_arm64(root: Path) -> None:
    """The packages' scripts cannot run here, so this does the little of their work that matters."""
    libraries = [name for name in _build_packages() if name not in TOOLS]
    _bootstrap(root, "bookworm", "arm64", "extract",
               [*ESSENTIAL, *libraries, "libgcc-12-dev", *FOR_TESTS])
    for name in "bin", "sbin", "lib":
        if not (root / name).is_symlink():
            output_of("cp", "--archive", "--link", "--force", root / name, root / "usr")
            shutil.rmtree(root / name)
            (root / name).symlink_to(f"usr/{name}")
    for name in "passwd", "group":
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    (root / "etc/alternatives").mkdir(exist_ok=True)
    (root / "etc/alternatives/awk").symlink_to("/usr/bin/mawk")
    (root / "usr/bin/awk").symlink_to("/etc/alternatives/awk")
    # The linker would follow an absolute link out of the root.
    for link in (root / "usr/lib").rglob("*.so"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(f"{root}{target}", link.parent))
    # Python is slow to compile its modules under emulation. Those of this version fit any machine.
    output_of(sys.executable, "-m", "compileall", "-q", "-s", root, "-p", "/",
              *(root / "usr/lib").glob("python3*"))


MAKERS = {"arm64": _make_arm64, "debian13": _make_debian13}


def fetch(name: str) -> Path:
    # A root that was made before the build needed another library would not do.
    packages = hashlib.sha256(" ".join(_build_packages()).encode()).hexdigest()[:8]
    return cached(f"root-{name}-{packages}", f"making the root {name}, which takes some minutes",
                  MAKERS[name])


if __name__ == "__main__":
    print_path("roots", lambda: fetch(sys.argv[1]))
