#!/bin/sh
# What containerd runs as the runtime. A runtime and an agent must be of one build, so a new
# container waits while node.sh changes them.
runtime=/opt/bailiff/bin/bailiff-oci-runtime

case " $* " in
*" create "*) exec /usr/bin/flock --shared --close /run/bailiff-upgrade.lock $runtime "$@" ;;
*) exec $runtime "$@" ;;
esac
