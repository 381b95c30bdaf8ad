/*
 * A container of a Kubernetes pod, as containerd starts it. Each is a sandbox of its own, but those
 * of one pod share their sockets.
 */
#pragma once

#include "attach/oci.h"
#include "bpf/include/abi.h"

/* Whether the container, whose cgroup is given, is in a pod. If so, fills in `out`. */
bool pod_find(const struct container *container, const char *cgroup, struct pod *out);
/* The domain of the pod's own Services, such as default.svc.cluster.local, or NULL. */
char *pod_domain(const struct container *container, const char *resolv_conf);
