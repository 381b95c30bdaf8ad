#!/bin/sh
# Runs with the program's path, once the service has stopped and before the program is removed.
# It neither frees a sandbox nor ends one.
set -eu

if [ -d /sys/fs/bpf/bailiff ] && ! refusal=$("$1" unload 2>&1); then
	cat >&2 <<END
$refusal
bailiff: its programs stay in the kernel, so each live sandbox stays confined until it ends.
With no agent, new name lookups fail there and events go unrecorded. To remove the programs,
restart the host, or install bailiff again and run \`bailiff unload\`.
END
fi
for file in /etc/systemd/system/*.d/bailiff.conf; do
	[ -e "$file" ] || continue
	unit=$(basename "${file%.d/*}")
	echo "bailiff: $unit will not start without bailiff; to run it unconfined, remove $file" >&2
done
if [ -d /var/lib/bailiff ]; then
	echo "bailiff: the log and the host's key stay in /var/lib/bailiff" >&2
fi
