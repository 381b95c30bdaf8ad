#include "sandbox/privilege.h"

#include <errno.h>
#include <grp.h>
#include <linux/magic.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/vfs.h>

#include "bpf/abi.h"

#define BIT(number) (1ull << (number))

DEFINE_AUTO(void, seccomp_release)
DEFINE_AUTO(struct _cap_struct, cap_free)

uint64_t privilege_capabilities(const struct policy *policy)
{
	static const struct {
		uint32_t weakening;
		int capability;
	} implied[] = {
		{ WEAK_CHROOT, CAP_SYS_CHROOT }, { WEAK_MODULES, CAP_SYS_MODULE },
		{ WEAK_PERF, CAP_PERFMON },      { WEAK_BPF, CAP_BPF },
		{ WEAK_DEVICES, CAP_MKNOD },
	};
	uint64_t capabilities = policy->capabilities;

	for (size_t i = 0; i < COUNT(implied); i++)
		if (policy->weakenings & implied[i].weakening)
			capabilities |= BIT(implied[i].capability);
	return capabilities;
}

/* /dev/stdout opens a pipe afresh, which its mode allows only to its owner. */
static int share_pipes(const struct user *user)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		struct statfs filesystem;

		if (fstatfs(fd, &filesystem) == 0 && filesystem.f_type == PIPEFS_MAGIC &&
		    fchown(fd, user->uid, -1) < 0)
			return -1;
	}
	return 0;
}

/* Ambient, so that an ordinary user still has them after exec. */
static int hold_only(uint64_t capabilities)
{
	AUTO(cap_free_auto) cap_t held = cap_init();

	for (cap_value_t number = 0; held && number < cap_max_bits(); number++) {
		if (capabilities & BIT(number)) {
			cap_set_flag(held, CAP_PERMITTED, 1, &number, CAP_SET);
			cap_set_flag(held, CAP_INHERITABLE, 1, &number, CAP_SET);
		}
	}
	if (cap_set_proc(held) < 0)
		return -1;
	for (cap_value_t number = 0; number < cap_max_bits(); number++)
		if (capabilities & BIT(number) && cap_set_ambient(number, CAP_SET) < 0)
			return -1;
	return 0;
}

/*
 * Root keeps its capabilities: the kernel programs refuse and record their use. Two go all the
 * same. CAP_SYS_RAWIO is asked for in one place that no hook sees, and a bounding set without
 * CAP_MAC_OVERRIDE is how those programs tell a workload's credentials from the kernel's.
 */
static int narrow_root(const struct policy *policy, uint64_t capabilities)
{
	AUTO(cap_free_auto) cap_t held = cap_get_proc();

	if (cap_clear_flag(held, CAP_INHERITABLE) < 0 || cap_set_proc(held) < 0)
		return -1;
	if (!policy->audit && !(capabilities & BIT(CAP_SYS_RAWIO)) &&
	    cap_drop_bound(CAP_SYS_RAWIO) < 0)
		return -1;
	return capabilities & BIT(CAP_MAC_OVERRIDE) ? 0 : cap_drop_bound(CAP_MAC_OVERRIDE);
}

int privilege_drop(const struct policy *policy, const struct user *user, struct error *err)
{
	uint64_t capabilities = privilege_capabilities(policy);

	if (narrow_root(policy, capabilities) < 0)
		return fail_errno(err, "cannot drop capabilities");
	if ((user->uid && share_pipes(user) < 0) || initgroups(user->name, user->gid) < 0 ||
	    prctl(PR_SET_KEEPCAPS, 1) < 0 || setresgid(user->gid, user->gid, user->gid) < 0 ||
	    setresuid(user->uid, user->uid, user->uid) < 0)
		return fail_errno(err, "cannot become the user %s", user->name);
	if (user->uid && hold_only(capabilities) < 0)
		return fail_errno(err, "cannot give process.capabilities to the user %s",
				  user->name);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot set no_new_privs");
	return 0;
}

int privilege_filter_syscalls(const struct policy *policy, struct error *err)
{
	AUTO(seccomp_release_auto) scmp_filter_ctx filter = NULL;
	int result = 0;

	if (!policy->deny_syscalls.count)
		return 0;
	filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!filter)
		return fail(err, "cannot make a seccomp filter");
	/* A call by a convention that the filter lacks, such as x32, kills the thread. */
	if (seccomp_arch_native() == SCMP_ARCH_X86_64)
		result = seccomp_arch_add(filter, SCMP_ARCH_X86);
	else if (seccomp_arch_native() == SCMP_ARCH_AARCH64)
		result = seccomp_arch_add(filter, SCMP_ARCH_ARM);
	VEC_EACH (name, &policy->deny_syscalls)
		if (result == 0)
			result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
						  seccomp_syscall_resolve_name(*name), 0);
	if (result == 0)
		result = seccomp_load(filter);
	errno = -result;
	return result ? fail_errno(err, "cannot apply process.deny_syscalls") : 0;
}
