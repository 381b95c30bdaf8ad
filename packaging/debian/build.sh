#!/bin/sh
# Makes a package of the tree that `make install` left in WORK/debian/bailiff.
# usage: build.sh WORK VERSION OUT
set -eu
umask 022
work=$1 version=$2 out=$3
here=$(dirname "$0")
root=$work/debian/bailiff
docs=$root/usr/share/doc/bailiff
maintainer="The bailiff project <bailiff@example.com>"
architecture=$(dpkg --print-architecture)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

strip --remove-section=.comment "$root/usr/bin/bailiff" "$root"/usr/libexec/bailiff/bailiff-*
install -D -m 755 packaging/retire.sh "$root/usr/libexec/bailiff/retire"
rm "$root/usr/share/man/man8/bailiff-oci-runtime.8"
gzip -9n "$root"/usr/share/man/man?/*
ln -s bailiff.8.gz "$root/usr/share/man/man8/bailiff-oci-runtime.8.gz"
{
	cat LICENSE
	echo
	echo "On Debian systems that licence is in /usr/share/common-licenses/GPL-2."
} >"$docs/copyright"
gzip -9n >"$docs/changelog.Debian.gz" <<END
bailiff ($version) unstable; urgency=medium

  * Built from the project's sources, whose history lists the changes.

 -- $maintainer  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

mkdir -p "$root/DEBIAN"
echo "Source: bailiff" >"$work/debian/control"
# Each release of Debian has another libgit2. Only `diff` needs it, so it must not bar the rest.
libraries=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 debian/bailiff/usr/bin/bailiff \
	debian/bailiff/usr/libexec/bailiff/bailiff-export \
	debian/bailiff/usr/libexec/bailiff/bailiff-launcher \
	debian/bailiff/usr/libexec/bailiff/bailiff-top \
	debian/bailiff/usr/libexec/bailiff/bailiff-gateway \
	debian/bailiff/usr/libexec/bailiff/bailiff-console \
	-dRecommends debian/bailiff/usr/libexec/bailiff/bailiff-diff)
depends=$(echo "$libraries" | sed -n 's/^shlibs:Depends=//p')
recommends=$(echo "$libraries" | sed -n 's/^shlibs:Recommends=//p')

sed "s|@VERSION@|$version|; s|@ARCHITECTURE@|$architecture|; s|@MAINTAINER@|$maintainer|
	s|@SIZE@|$(du -sk --apparent-size "$root" | cut -f1)|; s#@DEPENDS@#$depends#
	s#@RECOMMENDS@#$recommends#" \
	"$here/control.in" >"$root/DEBIAN/control"
install -m 755 "$here/postinst" "$here/prerm" "$here/postrm" "$root/DEBIAN"
echo /etc/bailiff/agent.yaml >"$root/DEBIAN/conffiles"
sums=$(cd "$root" && find . -type f ! -path './DEBIAN/*' ! -path './etc/*' -printf '%P\n' |
	LC_ALL=C sort | xargs md5sum)
echo "$sums" >"$root/DEBIAN/md5sums"
dpkg-deb --root-owner-group --build "$root" "$out/bailiff_${version}_$architecture.deb"
