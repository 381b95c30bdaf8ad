#include "run/privilege.h"

#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "policy/syscalls.h"

#define BIT(number) (1ull << (number))

DEFINE_AUTO(void, seccomp_release)
DEFINE_AUTO(struct _cap_struct, cap_free)

/*
 * Keeps only these capabilities, as ambient ones, so that a non-root user has them after exec; and
 * those in `own`, which are usable at once and which no program inherits.
 */
static int hold_only(uint64_t capabilities, uint64_t own)
{
	AUTO(cap_free_auto) cap_t set = cap_init();

	for (cap_value_t number = 0; set && number < cap_max_bits(); number++) {
		if ((capabilities | own) & BIT(number))
			cap_set_flag(set, CAP_PERMITTED, 1, &number, CAP_SET);
		if (capabilities & BIT(number))
			cap_set_flag(set, CAP_INHERITABLE, 1, &number, CAP_SET);
		if (own & BIT(number))
			cap_set_flag(set, CAP_EFFECTIVE, 1, &number, CAP_SET);
	}
	if (cap_set_proc(set) < 0)
		return -1;
	for (cap_value_t number = 0; number < cap_max_bits(); number++)
		if (capabilities & BIT(number) && cap_set_ambient(number, CAP_SET) < 0)
			return -1;
	return 0;
}

/* setfsuid() reports no failure, but a second call shows the outcome. */
static int set_file_user(uid_t uid)
{
	setfsuid(uid);
	errno = EPERM;
	return (uid_t)setfsuid(uid) == uid ? 0 : -1;
}

/*
 * Root keeps every capability, so that each refusal comes from the BPF programs and is recorded.
 * Those programs recognise a workload's credentials by a bounding set without CAP_MAC_OVERRIDE.
 * That capability is made inheritable, so that it still survives exec.
 */
static int mark_credentials(void)
{
	AUTO(cap_free_auto) cap_t set = cap_get_proc();
	cap_value_t mark = CAP_MAC_OVERRIDE;

	if (cap_clear_flag(set, CAP_INHERITABLE) < 0 ||
	    cap_set_flag(set, CAP_INHERITABLE, 1, &mark,
			 cap_get_bound(mark) > 0 ? CAP_SET : CAP_CLEAR) < 0 ||
	    cap_set_proc(set) < 0)
		return -1;
	return cap_drop_bound(mark);
}

int privilege_drop(const struct policy *policy, const struct user *user, struct error *err)
{
	uint64_t capabilities = policy_capabilities(policy);

	if (mark_credentials() < 0)
		return fail_errno(err, "cannot drop capabilities");
	if (setgroups(user->groups.count, user->groups.items) < 0 ||
	    prctl(PR_SET_KEEPCAPS, 1) < 0 || setresgid(user->gid, user->gid, user->gid) < 0 ||
	    setresuid(user->uid, user->uid, user->uid) < 0)
		return fail_errno(err, "cannot become the user %s", user->name);
	if (user->uid && (hold_only(capabilities, BIT(CAP_SETUID) | BIT(CAP_KILL)) < 0 ||
			  set_file_user(0) < 0 || hold_only(capabilities, BIT(CAP_KILL)) < 0))
		return fail_errno(err, "cannot give process.capabilities to the user %s",
				  user->name);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return fail_errno(err, "cannot set no_new_privs");
	return 0;
}

int privilege_settle(const struct policy *policy, const struct user *user, struct error *err)
{
	if (user->uid &&
	    (set_file_user(user->uid) < 0 || hold_only(policy_capabilities(policy), 0) < 0))
		return fail_errno(err, "cannot become the user %s", user->name);
	return 0;
}

/* Passes over a name that libseccomp does not know. Returns 0 or a negative errno. */
static int deny_call(scmp_filter_ctx filter, const char *name)
{
	int number = seccomp_syscall_resolve_name(name);

	return number == __NR_SCMP_ERROR
		       ? 0
		       : seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 0);
}

/* 32-bit programs have older and wider forms of many calls, under other names. */
static int deny_other_forms(scmp_filter_ctx filter, const char *name)
{
	static const char *const suffixes[] = { "32", "64", "_64", "_time64" };
	static const char *const forms[][2] = {
		{ "mmap", "mmap2" },           { "umount2", "umount" },
		{ "lseek", "_llseek" },        { "select", "_newselect" },
		{ "newfstatat", "fstatat64" }, { "getrlimit", "ugetrlimit" },
		{ "uname", "olduname" },       { "uname", "oldolduname" },
		{ "stat", "oldstat" },         { "lstat", "oldlstat" },
		{ "fstat", "oldfstat" },       { "getdents", "readdir" },
		{ "wait4", "waitpid" },        { "settimeofday", "stime" },
		{ "setpriority", "nice" },     { "sendto", "send" },
		{ "recvfrom", "recv" },        { "rt_sigaction", "sigaction" },
		{ "rt_sigaction", "signal" },  { "rt_sigprocmask", "sigprocmask" },
	};
	int result = 0;

	for (size_t i = 0; i < COUNT(suffixes) && result == 0; i++) {
		AUTO_FREE char *form = xasprintf("%s%s", name, suffixes[i]);

		result = deny_call(filter, form);
	}
	for (size_t i = 0; i < COUNT(forms) && result == 0; i++)
		if (strcmp(forms[i][0], name) == 0)
			result = deny_call(filter, forms[i][1]);
	return result;
}

/* Merges in a filter for 32-bit calls. Rules added to `filter` afterwards apply to both ABIs. */
static int add_32_bit_calls(scmp_filter_ctx filter, const struct strings *names)
{
	AUTO(seccomp_release_auto) scmp_filter_ctx narrow = NULL;
	uint32_t native = seccomp_arch_native();
	int result;

	if (native != SCMP_ARCH_X86_64 && native != SCMP_ARCH_AARCH64)
		return 0;
	narrow = seccomp_init(SCMP_ACT_ALLOW);
	result = seccomp_arch_add(narrow,
				  native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM);
	if (result == 0)
		result = seccomp_arch_remove(narrow, native);
	VEC_EACH (name, names)
		if (result == 0)
			result = deny_other_forms(narrow, *name);
	if (result == 0)
		result = seccomp_merge(filter, narrow);
	if (result == 0)
		narrow = NULL;
	return result;
}

/*
 * libseccomp cannot carry a number that it does not know over to the 32-bit convention, so these
 * calls get a filter of their own. It need not ask for the convention, since all agree on them.
 */
static int deny_recent_calls(const struct strings *names)
{
	AUTO_FREE struct sock_filter *code = xcalloc(names->count * 2 + 2, sizeof(*code));
	struct sock_fprog program = { .filter = code };

	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
							   offsetof(struct seccomp_data, nr));
	VEC_EACH (name, names) {
		int number = syscall_recent_number(*name);

		if (number < 0)
			continue;
		code[program.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1);
		code[program.len++] =
			(struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM);
	}
	if (program.len == 1)
		return 0;
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_LOG, &program) < 0
		       ? -errno
		       : 0;
}

/* A call through an ABI that the filter lacks, such as x32, kills the thread. */
int privilege_filter_syscalls(const struct policy *policy, struct error *err)
{
	AUTO(seccomp_release_auto) scmp_filter_ctx filter = NULL;
	int result;

	if (!policy->deny_syscalls.count)
		return 0;
	filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!filter)
		return fail(err, "cannot make a seccomp filter");
	result = add_32_bit_calls(filter, &policy->deny_syscalls);
	VEC_EACH (name, &policy->deny_syscalls)
		if (result == 0)
			result = deny_call(filter, *name);
	/* Our BPF program sees a seccomp refusal only if the kernel logs it. */
	if (result == 0)
		result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_LOG, 1);
	/* The main filter comes last, since it may deny seccomp() itself. */
	if (result == 0)
		result = deny_recent_calls(&policy->deny_syscalls);
	if (result == 0)
		result = seccomp_load(filter);
	errno = -result;
	return result ? fail_errno(err, "cannot apply process.deny_syscalls") : 0;
}

/* Calls that ordinary work does without and exploits favour, and what in process.allow names each.
 */
static const struct {
	int call;
	enum weakening weakening;
} withheld[] = {
	{ SCMP_SYS(io_uring_setup), WEAK_IO_URING },
	{ SCMP_SYS(io_uring_enter), WEAK_IO_URING },
	{ SCMP_SYS(io_uring_register), WEAK_IO_URING },
	{ SCMP_SYS(userfaultfd), WEAK_USERFAULTFD },
	{ SCMP_SYS(modify_ldt), WEAK_OBSOLETE_CALLS },
	{ SCMP_SYS(remap_file_pages), WEAK_OBSOLETE_CALLS },
	{ SCMP_SYS(sysfs), WEAK_OBSOLETE_CALLS },
	{ SCMP_SYS(uselib), WEAK_OBSOLETE_CALLS },
	{ SCMP_SYS(ustat), WEAK_OBSOLETE_CALLS },
};

int privilege_narrow_kernel(const struct policy *policy, struct error *err)
{
	AUTO(seccomp_release_auto) scmp_filter_ctx filter = NULL;
	int result;

	if (!(~policy->weakenings & WEAK_FILTERED))
		return 0;
	filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!filter)
		return fail(err, "cannot make a seccomp filter");
	result = add_32_bit_calls(filter, &(struct strings){ 0 });
	for (size_t i = 0; i < COUNT(withheld) && result == 0; i++)
		if (!(policy->weakenings & withheld[i].weakening))
			result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), withheld[i].call,
						  0);
	/* The x32 convention would be a way round, and most kernels lack it anyway. */
	if (result == 0)
		result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
	if (result == 0)
		result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_LOG, 1);
	if (result == 0)
		result = seccomp_load(filter);
	errno = -result;
	return result ? fail_errno(err, "cannot apply the default seccomp filter") : 0;
}
