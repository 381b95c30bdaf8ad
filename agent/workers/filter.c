#include "workers/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/memory.h"

#define LOG (1 << WORKER_LOG)
#define NET (1 << WORKER_NET)
#define EXPORT (1 << WORKER_EXPORT)
#define GATEWAY (1 << WORKER_GATEWAY)
#define CONSOLE (1 << WORKER_CONSOLE)
#define READER (CONSOLE << 1)
#define ALL (LOG | NET | EXPORT | GATEWAY | CONSOLE | READER)
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

DEFINE_AUTO(void, seccomp_release)

/* clang-format off */
static const struct {
	unsigned roles;
	const char *const *names;
} allowed[] = {
	/* Memory, time, signals, waiting, and descriptors that are open already. */
	{ ALL, NAMES("brk", "mmap", "munmap", "mremap", "mprotect", "madvise", "futex", "getrandom",
		     "clock_gettime", "clock_getres", "gettimeofday", "time", "clock_nanosleep",
		     "nanosleep", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "restart_syscall",
		     "exit", "exit_group", "getpid", "gettid", "getuid", "geteuid", "getgid",
		     "getegid", "uname", "sysinfo", "sched_yield", "epoll_ctl", "epoll_wait",
		     "epoll_pwait", "epoll_pwait2", "poll", "ppoll", "read", "readv", "write",
		     "writev", "close", "fcntl", "fstat", "recvfrom", "recvmsg") },
	/* With MSG_FASTOPEN these can connect a socket. */
	{ ALL & ~CONSOLE, NAMES("sendto", "sendmsg") },
	/* Files, and threads. */
	{ LOG | EXPORT | CONSOLE,
	  NAMES("openat", "newfstatat", "statx", "fstatfs", "faccessat", "faccessat2", "access",
		"getdents64", "lseek", "pread64", "pwrite64", "ftruncate", "fchmod", "fsync",
		"fdatasync", "renameat", "renameat2", "unlink", "unlinkat", "readlinkat",
		"set_robust_list", "rseq", "sched_getaffinity") },
	{ LOG, NAMES("fallocate") },
	{ READER, NAMES("newfstatat", "statx", "fstatfs", "faccessat", "faccessat2", "getdents64",
			"lseek", "pread64") },
	{ NET | EXPORT, NAMES("accept4", "connect", "getsockname", "getpeername", "getsockopt",
			      "setsockopt", "shutdown", "listen", "bind") },
	{ GATEWAY, NAMES("accept4", "connect", "getsockname", "getsockopt", "setsockopt", "shutdown",
			 "pread64") },
	/* libcurl with its resolver, libsystemd, and following the log. */
	{ EXPORT, NAMES("socketpair", "sendmmsg", "pipe2", "eventfd2", "epoll_create1", "select",
			"pselect6", "memfd_create", "flock", "inotify_init1", "inotify_add_watch",
			"readlink") },
	/* It answers on the socket that it has, and can neither make nor connect one. */
	{ CONSOLE, NAMES("accept4", "getsockname", "shutdown", "epoll_create1", "eventfd2", "pipe2",
			 "flock", "getcwd", "readlink", "mkdir", "mkdirat", "mknodat") },
};

/* Calls that are allowed only where their argument, under a mask, has a value. */
static const struct {
	const char *name;
	unsigned roles, argument;
	uint32_t mask, value;
} narrowed[] = {
	{ "openat", READER, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY },
	{ "ioctl", NET | EXPORT | GATEWAY | CONSOLE, 1, ~0u, FIONREAD },
	{ "clone", LOG | EXPORT | CONSOLE, 0, CLONE_THREAD, CLONE_THREAD },
	{ "bpf", NET, 0, ~0u, BPF_MAP_LOOKUP_ELEM },
	{ "bpf", NET, 0, ~0u, BPF_MAP_UPDATE_ELEM },
	{ "bpf", NET, 0, ~0u, BPF_MAP_DELETE_ELEM },
	{ "bpf", NET, 0, ~0u, BPF_MAP_GET_NEXT_KEY },
	{ "socket", EXPORT, 0, ~0u, AF_INET },
	{ "socket", EXPORT, 0, ~0u, AF_INET6 },
	{ "socket", EXPORT, 0, ~0u, AF_UNIX },
};
/* clang-format on */

/* Skips a name that this libseccomp does not know, so that call stays refused. */
static int allow(scmp_filter_ctx filter, const char *name, const struct scmp_arg_cmp *condition)
{
	int number = seccomp_syscall_resolve_name(name);

	return number < 0 ? 0
			  : seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number,
						   condition != NULL, condition);
}

static int add_rules(scmp_filter_ctx filter, unsigned role)
{
	/* abort() needs tgkill() on our own process. */
	int result = allow(filter, "tgkill", &SCMP_A0(SCMP_CMP_EQ, getpid(), 0));

	for (size_t i = 0; i < COUNT(allowed); i++)
		for (const char *const *name = allowed[i].names;
		     !result && allowed[i].roles & role && *name; name++)
			result = allow(filter, *name, NULL);
	for (size_t i = 0; !result && i < COUNT(narrowed); i++)
		if (narrowed[i].roles & role)
			result = allow(filter, narrowed[i].name,
				       &SCMP_CMP(narrowed[i].argument, SCMP_CMP_MASKED_EQ,
						 narrowed[i].mask, narrowed[i].value));
	return result;
}

static int install(unsigned role, struct error *err)
{
	AUTO(seccomp_release_auto) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int result = filter ? add_rules(filter, role) : -ENOMEM;

	errno = -(result ? result : seccomp_load(filter));
	return errno ? fail_errno(err, "cannot filter a worker's system calls") : 0;
}

int filter_system_calls(enum worker_role role, struct error *err)
{
	return install(1u << role, err);
}

int filter_reader_calls(struct error *err)
{
	return install(READER, err);
}
