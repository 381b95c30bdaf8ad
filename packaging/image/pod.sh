#!/bin/sh
# What the DaemonSet's pod runs. It keeps its node's bailiff equal to this image, and to the
# ConfigMap and the Secret that are mounted at /config and /secret. node.sh does the work there.
#
# NODE_IP is the node's address, and METRICS_PORT the agent's. The other variables are node.sh's.
set -eu
staged=/etc/bailiff
installed=/tmp/installed
# The node's programs find this container's files here.
root=/proc/$$/root

case $NODE_IP in *:*) NODE_IP="[$NODE_IP]" ;; esac

on_node() {
	PATH=/usr/sbin:/usr/bin:/sbin:/bin /bin/nsenter -t 1 -m -- /usr/bin/env "$@"
}

version() {
	readlink /config/..data
	readlink /secret/..data || :
}

synchronise() {
	rm -rf $staged
	mkdir -p $staged/policies
	# The kubelet swaps this link, so that the files beneath are of one version.
	cd -P /config/..data
	for file in /secret/*; do
		[ ! -e "$file" ] || (umask 077 && cat "$file" >"$staged/${file##*/}")
	done
	for file in *.yaml; do
		[ ! -e "$file" ] || cp "$file" $staged/policies
	done
	sed "s/@NODE_IP@/$NODE_IP/" settings >$staged/agent.yaml
	# A mistake must stop us here, before the node has changed.
	/opt/bailiff/bin/bailiff check --config $staged/agent.yaml
	on_node sh $root/opt/bailiff/node/node.sh install $root/opt/bailiff $root$staged
}

# It outlives a failure, since the node would take the pod's absence for an uninstall.
keep_up() {
	# While this is held, the node does not take bailiff away.
	exec 9>>/proc/1/root/run/bailiff-node.lock
	on_node flock --shared 9
	applied=
	while :; do
		wanted=$(version)
		if [ "$wanted" = "$applied" ]; then
			sleep 10
		elif "$0" synchronise 9>&-; then
			applied=$wanted
			touch $installed
			echo "bailiff is in place on this node"
		else
			rm -f $installed
			echo "bailiff: this node is not up to date; trying again in a minute" >&2
			sleep 60
		fi
	done
}

case ${1-} in
synchronise) synchronise ;;
ready) [ -e $installed ] && wget -q -Y off -O /dev/null "http://$NODE_IP:$METRICS_PORT/healthz" ;;
*) keep_up ;;
esac
