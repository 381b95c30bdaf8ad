#!/bin/bash
# Copies the segments that have changed since FILE was written, and what verifies them. The host's
# private key and its earlier segments stay behind.
# usage: copy_log.sh STATE_DIR FILE COPY
set -euo pipefail

state=$1 since=$2 copy=$3

mkdir -m 700 "$copy"
mkdir "$copy/log"
# The checkpoint comes first, so that it covers no more than the copied segments have.
cp "$state/checkpoint" "$state"/host.pub* "$copy"
find "$state/log" \( -name '*.log' -o -name '*.log.zst' \) -newer "$since" \
	-exec cp -t "$copy/log" {} +
# The top folder keeps it private. A console that root starts reads the rest as another user.
chmod -R a+rX "$copy"/*
