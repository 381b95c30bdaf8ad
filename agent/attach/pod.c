#include "attach/pod.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <libgen.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>

#include "base/text.h"
#include "host/process.h"
#include "host/resolver_files.h"
#include "policy/names.h"

#define SHORTEST_UID 32

/*
 * An image can bring annotations under some engines, so they alone prove nothing. The kubelet also
 * names the pod's cgroup after its uid: "podUID", or "…-podUID.slice" with underscores.
 */
static bool is_named_for(const char *cgroup, const char *uid)
{
	AUTO_FREE char *plain = xasprintf("pod%s", uid), *slice = xasprintf("-pod%s.slice", uid);
	const char *name = strrchr(cgroup, '/') + 1;

	for (char *dash = slice; (dash = strchr(dash + 1, '-'));)
		*dash = '_';
	return strlen(uid) >= SHORTEST_UID && (is(name, plain) || is(strrchr(name, '-'), slice));
}

static void take_address(const struct sockaddr *address, struct pod *pod)
{
	struct endpoint found = { 0 };

	if (address->sa_family == AF_INET) {
		found.address[2] = NETWORK32(0xffff);
		found.address[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	} else if (address->sa_family == AF_INET6) {
		memcpy(found.address, &((const struct sockaddr_in6 *)address)->sin6_addr,
		       sizeof(found.address));
	}
	if (endpoint_is_host(&found) && !endpoint_is_local(&found) &&
	    endpoint_is_unspecified(&pod->addresses[!endpoint_is_ipv4(&found)]))
		pod->addresses[!endpoint_is_ipv4(&found)] = found;
}

/* Without its addresses a pod reaches itself by the loopback alone, so a failure is safe. */
static void find_addresses(pid_t pid, struct pod *pod)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", pid);
	AUTO_CLOSE int ours = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int theirs = open(path, O_RDONLY | O_CLOEXEC);
	struct ifaddrs *list = NULL;

	/* NAT sends some ports of the node's own address elsewhere, so that is no pod's. */
	if (namespace_of(pid, "net") == namespace_of(getpid(), "net") || ours < 0 ||
	    setns(theirs, CLONE_NEWNET) < 0)
		return;
	if (getifaddrs(&list) == 0) {
		for (const struct ifaddrs *each = list; each; each = each->ifa_next)
			if (each->ifa_addr)
				take_address(each->ifa_addr, pod);
		freeifaddrs(list);
	}
	if (setns(ours, CLONE_NEWNET) < 0)
		abort();
}

bool pod_find(const struct container *container, const char *cgroup, struct pod *out)
{
	const char *uid = container_annotation(container, CRI_POD_UID);
	AUTO_FREE char *copy = xstrdup(cgroup);
	const char *parent = dirname(copy);

	if (!uid || !is_named_for(parent, uid))
		return false;
	*out = (struct pod){ .cgroup = cgroup_id(parent) };
	find_addresses(container->pid, out);
	return true;
}

char *pod_domain(const struct container *container, const char *resolv_conf)
{
	AUTO(resolv_conf_clear) struct resolv_conf config = { 0 };
	AUTO_FREE char *start =
		xasprintf("%s.svc.", container_annotation(container, CRI_NAMESPACE) ?: "");

	resolv_conf_parse(resolv_conf, &config);
	return config.search.count && starts_with(config.search.items[0], start)
		       ? xstrdup(config.search.items[0])
		       : NULL;
}
