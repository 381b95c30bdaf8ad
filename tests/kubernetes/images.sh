#!/bin/sh
# Packs the tests' own images, of BusyBox, into a folder.
set -eu
out=$1
root=$out/root

rm -rf "$root"
mkdir -p "$root/bin" "$root/srv" "$root/tmp"
cp /bin/busybox "$root/bin"
for applet in sh cat echo sleep nc wget httpd hostname test true; do
	ln -s busybox "$root/bin/$applet"
done
echo open >"$root/srv/open"
echo secret >"$root/srv/secret"
pack() {
	name=$1
	shift
	python3 packaging/image/oci.py "$root" "registry.test/$name:1" amd64 "$out/$name.tar" "$@"
}
pack tiny /bin/sh
pack pause /bin/sleep 86400
