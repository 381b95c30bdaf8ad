#!/bin/sh
# Makes a tree of `make install` independent of the host's libraries, and packs it:
#
#   bin/bailiff                      launcher.c
#   libexec/bailiff/bailiff-export   launcher.c
#   libexec/bailiff/bailiff-diff     launcher.c
#   libexec/bailiff/bailiff-top      launcher.c
#   libexec/bailiff/bailiff-gateway  launcher.c
#   libexec/bailiff/bailiff-console  launcher.c
#   libexec/bailiff/bailiff-loader   glibc's loader
#   libexec/bailiff/lib/             the real programs, and every library that they link
#
# usage: build.sh TREE LAUNCHERS TARBALL
set -eu
tree=$1 launchers=$2 tarball=$3
own=$tree/libexec/bailiff
notices=$tree/share/doc/bailiff/libraries

# A program that finds its libraries by its own path cannot safely be set-user-id.
rm "$own/bailiff-launcher"
mkdir "$own/lib" "$notices"
mv "$tree/bin/bailiff" "$own/lib"
install -m 755 "$launchers/bailiff" "$tree/bin"
for name in export diff top gateway console; do
	mv "$own/bailiff-$name" "$own/lib"
	install -m 755 "$launchers/bailiff-$name" "$own"
done
strip --strip-debug "$own"/lib/*
install -m 644 LICENSE "$tree/share/doc/bailiff"

loader=$(readelf -l "$own/lib/bailiff" | sed -n 's/.*interpreter: \(.*\)]/\1/p')
install -m 755 "$loader" "$own/bailiff-loader"
linked=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$own"/lib/*)
for library in $(echo "$linked" | awk '$2 == "=>" { print $3 }' | sort -u); do
	install -m 644 "$library" "$own/lib"
	# dpkg knows a file under /lib or under /usr/lib, whichever its package names.
	path=$(realpath "$library")
	package=$(dpkg-query --search "*${path#/usr}" | sed -n '1s/: .*//p')
	install -m 644 "/usr/share/doc/${package%:*}/copyright" "$notices/${package%:*}.copyright"
	# shellcheck disable=SC2016 # These variables are dpkg's.
	dpkg-query --show --showformat '${Package} ${source:Package} ${source:Version}\n' "$package" \
		>>"$notices/SOURCES"
done
sort -u -o "$notices/SOURCES" "$notices/SOURCES"

tar --create --gzip --file "$tarball" --sort=name --owner=0 --group=0 --numeric-owner \
	--directory "$(dirname "$tree")" "$(basename "$tree")"
