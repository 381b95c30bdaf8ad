#include "policy/review.h"

#include <linux/capability.h>
#include <string.h>

#include "policy/address.h"
#include "policy/pattern.h"

#define BIT(capability) (1ull << (capability))
/* Those that act on the host as a whole, or on files by a way other than their paths. */
#define WIDE_CAPABILITIES                                                                          \
	(BIT(CAP_SYS_ADMIN) | BIT(CAP_SYS_MODULE) | BIT(CAP_SYS_RAWIO) | BIT(CAP_SYS_BOOT) |       \
	 BIT(CAP_SYS_TIME) | BIT(CAP_NET_ADMIN) | BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_MAC_ADMIN) |  \
	 BIT(CAP_MAC_OVERRIDE) | BIT(CAP_AUDIT_CONTROL) | BIT(CAP_BPF) | BIT(CAP_PERFMON))

static bool is_listed(const char *text, const char *const *list)
{
	while (*list && strcmp(*list, text) != 0)
		list++;
	return *list;
}

static const char *consequence(const struct grant *grant)
{
	switch (grant->weakening) {
	case 0:
		return grant->capability & WIDE_CAPABILITIES ? "reaches beyond the sandbox" : NULL;
	case WEAK_MOUNT:
	case WEAK_CHROOT:
		return "lets a workload give files other paths, so path rules stop being a "
		       "boundary";
	case WEAK_MEMFD_EXEC:
		return "lets a workload run programs that no exec rule names";
	case WEAK_BPF:
	case WEAK_MODULES:
		return "lets a privileged workload change the kernel that confines it";
	case WEAK_DEVICES:
		return "lets a privileged workload reach disks beneath the file rules";
	case WEAK_KEYRINGS:
		return "shares its user's kernel keys with a workload";
	default:
		return "opens more of the kernel to a workload";
	}
}

static void review_path(struct policy *policy, const struct rule *rule, const char *pattern)
{
	static const char *const multi_call[] = { "busybox", "toybox", "coreutils", NULL };
	static const char *const engines[] = { "docker.sock", "podman.sock", "containerd.sock",
					       "crio.sock", NULL };
	static const char *const system[] = { "",          "/",          "/bin",     "/boot",
					      "/dev",      "/etc",       "/home",    "/lib",
					      "/proc",     "/run",       "/sbin",    "/sys",
					      "/usr",      "/usr/bin",   "/usr/lib", "/var",
					      "/usr/sbin", "/usr/local", NULL };
	static const char *const everything[] = { "", "**", "/**", "/*", "**/*", "/**/*", NULL };
	const char *rest;
	AUTO_FREE char *path = pattern_literal_prefix(pattern, &rest);
	const char *name = *path && !*rest ? strrchr(path, '/') + 1 : "";
	/* Where the policy is checked says nothing about where it will run. */
	bool whole = is_listed(rest, everything) && !strstr(rule->text, "WORKDIR");

	if ((rule->kind == EXEC_ALLOW || rule->kind == EXEC_DENY) && is_listed(name, multi_call))
		remark(&policy->warnings, rule->origin,
		       "\"%.200s\" is the multi-call binary %s, so the rule covers all its applets",
		       rule->text, path);
	if (rule->kind == NETWORK_UNIX && is_listed(name, engines))
		remark(&policy->warnings, rule->origin,
		       "%s is a container engine's socket, which starts programs outside the "
		       "sandbox",
		       path);
	if (rule->kind == FILES_WRITE && whole && is_listed(path, system))
		remark(&policy->warnings, rule->origin,
		       "\"%.200s\" lets a workload change files that the host relies on",
		       rule->text);
	if ((rule->kind == FILES_READ || rule->kind == EXEC_ALLOW ||
	     rule->kind == EXEC_LIBRARIES) &&
	    whole && strlen(path) <= 1)
		remark(&policy->warnings, rule->origin,
		       "\"%.200s\" lets a workload read every file that is not denied", rule->text);
}

static void review_address(struct policy *policy, const struct rule *rule, const char *text)
{
	struct address address;
	struct error err;

	if (address_parse(text, &address, &err) == 0 && address.prefix == 0 && !rule->excepts.count)
		remark(&policy->warnings, rule->origin,
		       "\"%.200s\" covers every address, the host's own and private ones too; "
		       "narrow it, or add \"except\"",
		       rule->text);
}

void policy_review(struct policy *policy)
{
	VEC_EACH (rule, &policy->rules) {
		VEC_EACH (target, &rule->targets) {
			if (address_is_path(rule->kind, *target))
				review_path(policy, rule, *target);
			else if (rule->kind == NETWORK_ALLOW)
				review_address(policy, rule, *target);
		}
	}
	VEC_EACH (grant, &policy->grants)
		if (consequence(grant))
			remark(&policy->warnings, grant->origin, "\"%s\" %s", grant->name,
			       consequence(grant));
}
