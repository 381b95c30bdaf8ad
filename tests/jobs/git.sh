#!/bin/sh
# git clone through a pack, as from a server, and a commit.
set -eu
commit() {
	echo "$2" >"$1/file"
	git -C "$1" add file
	git -C "$1" -c user.name=job -c user.email=job@example.com commit -qm "$2"
}
git init -qb main origin
commit origin first
git clone -q "file://$PWD/origin" clone
commit clone finished
git -C clone log -1 --format=%s
