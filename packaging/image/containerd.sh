#!/bin/sh
# Adds bailiff's runtime to containerd's settings, in CONTAINERD_CONFIG, or takes it out.
# It goes in that file itself, since containerd 1 lets an imported file replace a whole section.
#
# usage: containerd.sh check | add | remove
set -eu
config=$(realpath -m "$CONTAINERD_CONFIG")
draft=$config.bailiff
program=/opt/bailiff/node/runtime.sh
# Present from a change until containerd has restarted, so that no interruption loses the restart.
stale=/run/bailiff-containerd.restart
first="# Added by bailiff's chart, which also takes it out."
last="# The end of what bailiff's chart added."
trap 'rm -f "$draft"' EXIT

refuse() {
	echo "bailiff: $config: $*" >&2
	exit 1
}

# The draft as containerd reads it. The dump of an early containerd 2.0 leaves out older formats.
dump() {
	case $(containerd --version) in
	*" v1."* | *" 1."*) containerd --config "$draft" config dump ;;
	*) containerd --config "$draft" config migrate ;;
	esac
}

# The names of the runtimes in a dump.
runtimes() {
	echo "$1" | sed -n 's/^ *\[.*\.containerd\.runtimes\.\([^.]*\)\]$/\1/p'
}

draft_without_runtime() {
	[ -f "$config" ] || refuse "there is no such file; name containerd's settings in the chart's" \
		"containerd.config, or save those that \`containerd config default\` prints"
	[ "$(grep -cxF "$first" "$config")" = "$(grep -cxF "$last" "$config")" ] ||
		refuse "one of the two comments around bailiff's runtime is gone; remove the runtime"
	cp -p "$config" "$draft"
	sed "/^$first$/,/^$last$/d" "$config" >"$draft"
}

draft_with_runtime() {
	draft_without_runtime
	before=$(dump) || refuse "containerd cannot read it"
	case $(sed -n 's/^[[:space:]]*version[[:space:]]*=[[:space:]]*\([0-9]*\).*/\1/p' "$draft" | head -n 1) in
	'' | 1) refuse "it has containerd's first format; bring it up to \"version = 2\" or later" ;;
	2) plugin=io.containerd.grpc.v1.cri ;;
	*) plugin=io.containerd.cri.v1.runtime ;;
	esac
	case $before in *"SystemdCgroup = true"*) systemd=true ;; *) systemd=false ;; esac
	# Another installer may have rewritten the file, and dropped our comments.
	if runtimes "$before" | grep -qx bailiff; then
		grep -qF $program "$draft" || refuse "it has another runtime named bailiff; remove that"
		return
	fi
	[ -z "$(tail -c 1 "$draft")" ] || echo >>"$draft"
	cat >>"$draft" <<END
$first
[plugins."$plugin".containerd.runtimes.bailiff]
runtime_type = "io.containerd.runc.v2"
pod_annotations = ["bailiff.policy"]
[plugins."$plugin".containerd.runtimes.bailiff.options]
BinaryName = "$program"
SystemdCgroup = $systemd
$last
END
	after=$(dump) || refuse "containerd would not read it with the runtime added"
	for name in bailiff $(runtimes "$before"); do
		runtimes "$after" | grep -qxF "$name" ||
			refuse "containerd would have no runtime named $name; spell the node's runtimes out" \
				"in this file, and import none"
	done
}

apply() {
	if [ "$(cksum <"$draft")" != "$(cksum <"$config")" ]; then
		touch $stale
		sync "$draft"
		mv "$draft" "$config"
	fi
	# Running containers outlive this.
	[ ! -e $stale ] || systemctl restart containerd.service
	rm -f $stale
}

case ${1-} in
check) draft_with_runtime ;;
add)
	draft_with_runtime
	apply
	;;
remove)
	draft_without_runtime
	apply
	;;
*) refuse "usage: containerd.sh check | add | remove" ;;
esac
