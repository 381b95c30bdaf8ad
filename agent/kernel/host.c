#include "kernel/host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/memory.h"
#include "kernel/features.h"
#include "kernel/method.h"

#define UNIFIED_CGROUPS "systemd.unified_cgroup_hierarchy=1"

int host_check_root(struct error *err)
{
	cap_t capabilities;
	cap_flag_value_t admin = CAP_CLEAR;

	if (geteuid() != 0)
		return fail(err,
			    "this needs root, since it loads or asks kernel programs; use sudo");
	capabilities = cap_get_proc();
	if (capabilities)
		cap_get_flag(capabilities, CAP_SYS_ADMIN, CAP_EFFECTIVE, &admin);
	cap_free(capabilities);
	if (admin != CAP_SET)
		return fail(err, "this root lacks CAP_SYS_ADMIN, as in a container; run bailiff on "
				 "the host itself");
	return 0;
}

static int check_features(struct error *err)
{
	if (access(BTF_FILE, R_OK) < 0)
		return fail(err, "the kernel does not describe its types (no " BTF_FILE "); boot "
				 "one built with CONFIG_DEBUG_INFO_BTF=y, as distributions' are");
	return features_check(BTF_FILE, err);
}

static bool is_filesystem(const char *path, unsigned long magic)
{
	struct statfs filesystem;

	return statfs(path, &filesystem) == 0 && (unsigned long)filesystem.f_type == magic;
}

int host_cgroup_root(char **out, struct error *err)
{
	static const char *const usual[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };

	for (size_t i = 0; i < COUNT(usual); i++) {
		if (is_filesystem(usual[i], CGROUP2_SUPER_MAGIC)) {
			*out = xstrdup(usual[i]);
			return 0;
		}
	}
	return fail(err,
		    "cgroup v2 is not mounted on %s or %s; boot with " UNIFIED_CGROUPS
		    ", or: mount -t cgroup2 none %s",
		    usual[0], usual[1], usual[0]);
}

static int check_cgroup(struct error *err)
{
	AUTO_FREE char *root = NULL;

	return host_cgroup_root(&root, err);
}

/*
 * Passes if the lockdown file is missing, as it is where securityfs is not mounted. Lockdown is
 * then noticed only when the programs fail to load.
 */
static int check_lockdown(struct error *err)
{
	AUTO_FREE char *modes = NULL;
	struct error ignored;

	if (file_read(AT_FDCWD, "/sys/kernel/security/lockdown", 4096, &modes, NULL, &ignored) ==
		    0 &&
	    strstr(modes, "[confidentiality]"))
		return fail(err,
			    "the kernel is locked down (confidentiality), and refuses programs "
			    "that read its memory; boot with lockdown=integrity");
	return 0;
}

const struct requirement host_requirements[] = {
	{ "root", host_check_root },
	{ "BTF and the kernel's features", check_features },
	{ "cgroup v2", check_cgroup },
	{ "no lockdown", check_lockdown },
	{ NULL, NULL },
};

int host_check(bool loaded, struct error *err)
{
	for (const struct requirement *row = host_requirements; row->name; row++)
		if (!(loaded && row->check == check_features) && row->check(err) < 0)
			return -1;
	return 0;
}

char *host_boot_options(void)
{
	AUTO_FREE char *modules = NULL;
	struct error ignored;

	if (check_features(&ignored) < 0)
		return NULL;
	modules = features_have_lsm(BTF_FILE) ? method_boot_option() : NULL;
	/* Version 1 alone keeps its hierarchies on a tmpfs. */
	if (check_cgroup(&ignored) == 0 || !is_filesystem("/sys/fs/cgroup", TMPFS_MAGIC))
		return TAKE(modules);
	return xasprintf("%s%s" UNIFIED_CGROUPS, modules ? modules : "", modules ? " " : "");
}

int host_mount_bpffs(struct error *err)
{
	if (is_filesystem(BPFFS_DIR, BPF_FS_MAGIC))
		return 0;
	if (mount("bpf", BPFFS_DIR, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") < 0)
		return fail_errno(err,
				  "cannot mount bpffs on " BPFFS_DIR ", which keeps the programs "
				  "in force when the agent is away");
	return 0;
}
