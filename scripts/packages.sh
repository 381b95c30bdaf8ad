#!/bin/sh
# Installs whichever Debian packages the named groups need and this machine lacks.
set -eu

usage() {
	echo "usage: $0 [--list] GROUP...    (groups: build guest demo test slow bench deb image system ports gateway clients fleet console lint)"
}

die() {
	echo "packages: $*" >&2
	exit 1
}

# Debian 12 ships virtiofsd inside QEMU; later releases package it apart.
virtiofsd_package() {
	if grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
		echo qemu-system-common
	else
		echo virtiofsd
	fi
}

# Debian 12 has llhttp only as the C files in a package for Node.js.
llhttp_package() {
	if grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
		echo node-llhttp
	else
		echo libllhttp-dev
	fi
}

packages_of() {
	case $1 in
	build)
		echo gcc libc6-dev make pkg-config clang llvm bpftool libbpf-dev libelf-dev \
			zlib1g-dev libprotobuf-c-dev protobuf-c-compiler libyaml-dev libjansson-dev \
			libevent-dev libssl-dev libzstd-dev libcap-dev libseccomp-dev libldns-dev \
			libcurl4-openssl-dev libsystemd-dev libncurses-dev uthash-dev libsodium-dev \
			libgit2-dev libsqlite3-dev libnghttp2-dev "$(llhttp_package)"
		;;
	guest)
		echo python3 qemu-system-x86 "$(virtiofsd_package)" busybox-static e2fsprogs kmod \
			util-linux debian-archive-keyring
		;;
	demo) echo python3 python3-pytest e2fsprogs ;;
	test)
		echo systemd
		echo libcmocka-dev libclang-rt-dev python3-pytest python3-venv python3-protobuf \
			protobuf-compiler git strace iproute2 attr acl zstd procps util-linux kmod \
			crun runc dnsmasq-base python3-pip musl-tools curl openssl openssh-client python3-jsonschema \
			python3-yaml dosfstools exfatprogs exfat-fuse xfsprogs nftables tmux nodejs zsh \
			mandoc man-db python3-psutil python3-h2 python3-websockets jq python3-cryptography
		;;
	gateway) echo nghttp2-client python3-grpcio ;;
	slow) echo default-jdk-headless cargo npm golang-go btrfs-progs "lib$(py3versions -d)-testsuite" ;;
	bench) echo runc libdevmapper1.02.1 git npm python3-pip zstd ;;
	clients) echo squid wget ;;
	fleet) echo chromium fonts-dejavu-core poppler-utils ;;
	console) echo chromium chromium-driver python3-selenium python3-pil fonts-dejavu-core ;;
	ports) echo mmdebstrap qemu-system-arm lld ;;
	deb) echo dpkg-dev binutils ;;
	image) echo python3 binutils busybox-static ;;
	system)
		echo lintian dbus-daemon libassuan0 libdevmapper1.02.1 libglib2.0-0 libgpg-error0 \
			mmdebstrap
		;;
	lint) echo clang-format clang-tidy flake8 mypy shellcheck python3-cryptography eslint node-typescript ;;
	*) return 1 ;;
	esac
}

# A provided name counts: pkgconf, for one, stands in for pkg-config.
installed_names() {
	dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' 2>/dev/null |
		sed -n 's/^installed //p' | tr ',\n' '  '
}

has_word() {
	case " $1 " in
	*" $2 "*) return 0 ;;
	*) return 1 ;;
	esac
}

list_only=false
groups=
needed=
for argument; do
	case $argument in
	--list) list_only=true ;;
	-h | --help) usage && exit ;;
	*)
		packages=$(packages_of "$argument") || {
			echo "packages: unknown group \"$argument\"" >&2
			usage >&2
			exit 2
		}
		groups="$groups $argument"
		for package in $packages; do
			has_word "$needed" "$package" || needed="$needed $package"
		done
		;;
	esac
done
if [ -z "$groups" ]; then
	usage >&2
	exit 2
fi

installed=$(installed_names)
missing=
for package in $needed; do
	has_word "$installed" "$package" || missing="$missing $package"
done

if [ -z "$missing" ] && ! $list_only; then
	echo "packages: nothing missing for$groups"
	exit
fi
echo "needed:$needed"
echo "missing:${missing:- none}"
if $list_only; then
	exit
fi

command -v apt-get >/dev/null ||
	die "there is no apt-get here; install your system's equivalents of:$missing"
sudo=
if [ "$(id -u)" -ne 0 ]; then
	command -v sudo >/dev/null ||
		die "there is no sudo here; as root, run: apt-get install$missing"
	echo "packages: installing through sudo"
	sudo=sudo
fi

# One unreachable third-party source need not stop Debian's packages from installing.
$sudo apt-get update || echo "packages: apt-get update failed; trying the lists at hand" >&2
# shellcheck disable=SC2086 # One word for each package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
