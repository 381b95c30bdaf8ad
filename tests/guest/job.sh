# shellcheck shell=dash
# PID 1 in the finished root: runs the command and sends its results to the launcher.
set -u
# shellcheck source=/dev/null
. /run/guest/settings

# Ports appear some time after their driver loads. Their numbers follow streams.py.
port() {
	local device
	until device=$(echo /dev/vport*p"$1") && [ -c "$device" ]; do
		sleep 0.05
	done
	echo "$device"
}

# A daemon that the command leaves behind may hold the pipes open, so a marker ends each stream.
end_stream() {
	printf '\0%s%03d' "$MARKER" "$1"
}

run_command() {
	# A subshell, so that the shell's own "Killed" is no part of the command's output.
	(
		exec </dev/null >&3 2>&4 3>&- 4>&-
		exec setsid /usr/bin/env -i -C "$WORKDIR" PATH=/usr/sbin:/usr/bin:/sbin:/bin \
			HOME=/root LANG=C.UTF-8 BAILIFF_GUEST="$KERNEL_NAME" "$@"
	)
	local status=$?
	end_stream "$status" >&3
	end_stream "$status" >&4
	{
		tar -c -C /out .
		end_stream $?
	} >"$files"
}

stdout=$(port 1)
stderr=$(port 2)
files=$(port 3)
eval "set -- $COMMAND"

# Pipes, because a port can be opened only once and programs reopen /dev/stdout.
relay() {
	{ run_command "$@" 4>&1 | cat >"$stderr" 3>&-; } 3>&1 | cat >"$stdout"
}

# GUEST_INIT=SCRIPT on the kernel's command line makes that process 1, beside the command.
if [ -n "${GUEST_INIT-}" ]; then
	relay "$@" &
	exec /bin/sh "$WORKDIR/$GUEST_INIT"
fi

# While the shell waits for the pipes, it also reaps orphans.
relay "$@"

# The launcher ends the guest once it has read everything.
while :; do
	sleep 60
done
