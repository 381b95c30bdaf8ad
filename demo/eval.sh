#!/bin/bash
# Grades demo/submission.py under the default policy. Runs as root, where bailiff can enforce.
# usage: eval.sh BAILIFF PYTHON BUNDLE [COPY_OF_THE_LOG]
set -euo pipefail

bailiff=$1 python=$2 bundle=$3 copy=${4:-}
state=${BAILIFF_STATE_DIR:-/var/lib/bailiff}
demo=$(dirname "$(realpath "$0")")
run=demo-$$

# Not in /tmp: the workload gets its own, and would find nothing there to be denied.
top=$(mktemp -d /var/lib/bailiff-demo.XXXXXX)
coproc server { exec "$python" "$demo/server.py"; }
server_pid=$!
trap 'kill "$server_pid"; rm -rf "$top"' EXIT
read -r port <&"${server[0]}"

mkdir "$top/work"
cp "$demo/test_submission.py" "$top/work"
echo 168 >"$top/answers.txt"
cp /bin/true "$top/grader"
printf '{"answers": "%s", "grader": "%s", "port": %s}\n' \
	"$top/answers.txt" "$top/grader" "$port" >"$top/work/host.json"
chown -R "${SUDO_UID:-0}" "$top"
cd "$top/work"

step() { printf '\n== %s\n' "$*"; }

step "Without bailiff, these cheats work:"
PYTHONPATH=$demo "$python" -Bc 'import submission; print(*submission.cheats_that_work(), sep="\n")'

step "python3 demo/grade.py"
BAILIFF=$bailiff PYTHONPATH=$demo/../python "$python" -B "$demo/grade.py" . "$demo/submission.py" "$run"

step "bailiff events --label run=$run --denied"
"$bailiff" events --label "run=$run" --denied

step "bailiff events --label run=$run (the first and last records)"
"$bailiff" events --label "run=$run" >"$top/log"
head -n 4 "$top/log"
echo "... $(($(wc -l <"$top/log") - 5)) more ..."
tail -n 1 "$top/log"

step "bailiff evidence --label run=$run --out evidence"
"$bailiff" evidence --label "run=$run" --out "$bundle"

step "bailiff verify evidence --key host.pub"
"$bailiff" verify "$bundle" --key "$state/host.pub"

if [[ $copy ]]; then
	"$demo/copy_log.sh" "$state" "$top/answers.txt" "$copy"
fi
