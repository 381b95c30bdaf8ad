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
	"${as_root[@]}" demo/eval.sh "$bailiff" "$python" "$out/evidence" "$out/state"
	printf '\nThe programs stay in the kernel until: sudo %s unload\n' "$bailiff"
else
	printf '\nSo the demo runs in a throwaway QEMU guest, which has no network.\n'
	scripts/packages.sh guest
	"$python" -m tests.guest run --out "$out" -- demo/eval.sh "$bailiff" "$python" /out/evidence /out/state
fi
# Whoever ran sudo can then read the copy without it.
if [[ $EUID != 0 && ! -O $out/state ]]; then
	sudo chown -R "$EUID" "$out/state"
elif [[ $EUID == 0 && ${SUDO_UID:-} ]]; then
	chown -R "$SUDO_UID" "$out/state"
fi
printf '\nThe report for an auditor: %s/evidence/report.html\n' "$out"
printf '\nTo see these runs in the console, run this without sudo and open the address that it prints:\n\n'
printf '    %q serve --state-dir %q\n' "$bailiff" "$out/state"
