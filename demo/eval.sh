#!/bin/bash
# Grades demo/submission.py under the default policy. Runs as root, where bailiff can enforce.
set -euo pipefail

bailiff=$1 python=$2 bundle=$3
demo=$(dirname "$(realpath "$0")")
name=demo-$$

# Not in /tmp: the workload gets its own, and would find nothing there to be denied.
top=$(mktemp -d /var/lib/bailiff-demo.XXXXXX)
coproc server { exec "$python" "$demo/server.py"; }
server_pid=$!
trap 'kill "$server_pid"; rm -rf "$top"' EXIT
read -r port <&"${server[0]}"

mkdir "$top/work"
cp "$demo/submission.py" "$demo/test_submission.py" "$top/work"
echo 168 >"$top/answers.txt"
cp /bin/true "$top/grader"
printf '{"answers": "%s", "grader": "%s", "port": %s}\n' \
	"$top/answers.txt" "$top/grader" "$port" >"$top/work/host.json"
chown -R "${SUDO_UID:-0}" "$top"
cd "$top/work"

step() { printf '\n== %s\n' "$*"; }

step "Without bailiff, these cheats work:"
"$python" -Bc 'import submission; print(*submission.cheats_that_work(), sep="\n")'

step "bailiff run --probe -- python3 -m pytest -q"
"$bailiff" run --probe --name "$name" -- "$python" -m pytest -q 2>&1

step "bailiff events --sandbox $name --denied"
"$bailiff" events --sandbox "$name" --denied

step "bailiff events --sandbox $name (the first and last records)"
"$bailiff" events --sandbox "$name" >"$top/log"
head -n 4 "$top/log"
echo "... $(($(wc -l <"$top/log") - 5)) more ..."
tail -n 1 "$top/log"

step "bailiff evidence --sandbox $name --out evidence"
"$bailiff" evidence --sandbox "$name" --out "$bundle"

step "bailiff verify evidence --key host.pub"
"$bailiff" verify "$bundle" --key "${BAILIFF_STATE_DIR:-/var/lib/bailiff}/host.pub"
