#!/bin/sh
# Installs bailiff on a Kubernetes node, and takes it away. It runs as root, with the node's files.
#
# usage: node.sh install TREE SETTINGS   also upgrades; it can be repeated after an interruption
#        node.sh watch                   removes bailiff once nothing has needed it for a while
#
# REMOVE_AFTER is that while, in seconds. CONTAINERD_CONFIG is containerd's file of settings.
set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022
here=$(dirname "$0")
store=/opt/bailiff-node
units=/etc/systemd/system
users=/etc/sysusers.d/bailiff.conf
lock=/run/bailiff-node.lock
bailiff=/opt/bailiff/bin/bailiff
# Present from a change until the agent has restarted, so that no interruption loses the restart.
stale=$store/restart

refuse() {
	echo "bailiff: $*" >&2
	exit 1
}

check_node() {
	[ -d /run/systemd/system ] || refuse "this node does not run systemd, which the chart needs"
	for path in /opt/bailiff /etc/bailiff /usr/bin/bailiff /usr/local/bin/bailiff; do
		[ -e $path ] || continue
		case $(realpath $path) in
		"$(realpath -m $store)"/*) ;;
		*) refuse "$path is not the chart's, and a node has one bailiff; remove it, or keep the" \
			"chart off this node with nodeSelector" ;;
		esac
	done
}

# Copies a folder into the store, whole or not at all, and prints the copy's path.
keep() {
	digest=$(cd "$1" && find . -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum | cut -c-16)
	if [ ! -d "$store/copy-$digest" ]; then
		rm -rf $store/draft
		cp -R "$1" $store/draft
		sync -f $store/draft
		mv $store/draft "$store/copy-$digest"
	fi
	echo "$store/copy-$digest"
}

point() {
	[ "$(readlink "$1")" != "$2" ] || return 0
	touch $stale
	ln -sfn "$2" "$1.new"
	mv -T "$1.new" "$1"
}

# Has the agent run from these copies of the tree and the settings.
switch_to() {
	point /opt/bailiff "$1"
	point /etc/bailiff "$2"
	ln -sfn $bailiff /usr/local/bin/bailiff
	cp /opt/bailiff/lib/systemd/system/bailiff.service $units
	install -D -m 644 /opt/bailiff/lib/sysusers.d/bailiff.conf $users
	systemd-sysusers $users
	cat >$units/bailiff-node.service <<END
[Unit]
Description=Removes bailiff from this node once its chart and its pods are gone

[Service]
Environment="REMOVE_AFTER=$REMOVE_AFTER" "CONTAINERD_CONFIG=$CONTAINERD_CONFIG"
ExecStart=/bin/sh /opt/bailiff/node/node.sh watch
Restart=on-failure
RestartSec=30

[Install]
WantedBy=multi-user.target
END
	systemctl enable --quiet bailiff.service bailiff-node.service
	systemctl restart bailiff-node.service
}

start_agent() {
	[ -e $stale ] && verb=restart || verb=start
	systemctl "$verb" bailiff.service && rm -f $stale
}

install_all() {
	check_node
	sh "$here/containerd.sh" check
	mkdir -p $store
	tree=$(keep "$1")
	settings=$(keep "$2")
	old_tree=$(readlink /opt/bailiff) || :
	old_settings=$(readlink /etc/bailiff) || :
	# runtime.sh holds new containers back meanwhile.
	exec 8>>/run/bailiff-upgrade.lock
	flock 8
	switch_to "$tree" "$settings"
	if ! start_agent; then
		journalctl --unit bailiff.service --lines 10 --output cat >&2
		$bailiff doctor >&2 || :
		if [ -d "$old_tree" ] && [ -d "$old_settings" ]; then
			switch_to "$old_tree" "$old_settings"
			! start_agent || refuse "the new agent does not start, so the old one is back"
		fi
		refuse "the agent does not start on this node, so no pod of its RuntimeClass will"
	fi
	for copy in "$store"/copy-*; do
		[ "$copy" = "$tree" ] || [ "$copy" = "$settings" ] || rm -rf "$copy"
	done
	exec 8>&-
	sh "$here/containerd.sh" add
}

# A confined pod needs the agent for its lookups and its record, and the runtime in order to stop.
has_sandboxes() {
	[ "$($bailiff ps --json)" != "[]" ]
}

remove_all() {
	sh "$here/containerd.sh" remove
	systemctl stop bailiff.service
	# This refuses if a pod started just before containerd let go of the runtime.
	if ! $bailiff unload; then
		systemctl start bailiff.service
		exit 1
	fi
	systemctl disable --quiet bailiff.service bailiff-node.service
	rm -rf $units/bailiff.service $units/bailiff-node.service $users /usr/local/bin/bailiff \
		/etc/bailiff /opt/bailiff $store
	systemctl daemon-reload
	echo "bailiff is removed; the log and the host's key stay in /var/lib/bailiff"
}

# A pod that ends cannot tell an upgrade from an uninstall, so the node waits for the next one.
watch() {
	exec 9>>$lock
	while :; do
		flock 9
		flock -u 9
		sleep "$REMOVE_AFTER"
		flock -n 9 || continue
		has_sandboxes 9>&- || break
	done
	remove_all
}

case ${1-} in
install) install_all "$2" "$3" ;;
watch) watch ;;
*) refuse "usage: node.sh install TREE SETTINGS | watch" ;;
esac
