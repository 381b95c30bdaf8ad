#!/bin/bash
# Runs the demo on this kernel if that can enforce, and otherwise in a throwaway guest.
set -euo pipefail

cd "$(dirname "$0")/.."
bailiff=${BAILIFF:-$PWD/build/bailiff} python=${PYTHON:-/usr/bin/python3}
out=$(dirname "$bailiff")/demo
rm -rf "$out"
mkdir "$out"
as_root=()
if [[ $EUID != 0 ]] && command -v sudo >/dev/null; then
	echo "bailiff needs root, so this uses sudo."
	as_root=(sudo)
fi

echo "== bailiff doctor"
if "${as_root[@]}" "$bailiff" doctor; then
	"${as_root[@]}" demo/eval.sh "$bailiff" "$python" "$out/evidence"
	printf '\nThe programs stay in the kernel until: sudo %s unload\n' "$bailiff"
else
	printf '\nSo the demo runs in a throwaway QEMU guest, which has no network.\n'
	scripts/packages.sh guest
	"$python" -m tests.guest run --out "$out" -- demo/eval.sh "$bailiff" "$python" /out/evidence
fi
printf '\nThe report for an auditor: %s/evidence/report.html\n' "$out"
