/* What a host must have before anything is loaded. Each error names the cause and the fix. */
#pragma once

#include "base/error.h"
#include "base/file.h"

#define BTF_FILE "/sys/kernel/btf/vmlinux"

struct requirement {
	const char *name; /* as `doctor` lists it */
	int (*check)(struct error *err);
};

/* The list ends with a row of NULLs. No check changes anything on the host. */
extern const struct requirement host_requirements[];

/* With `loaded`, this build's programs are in the kernel, so its BTF need not be searched again. */
int host_check(bool loaded, struct error *err);
int host_check_root(struct error *err);
/* What the kernel's command line lacks, or NULL if a reboot would mend nothing. Free it. */
char *host_boot_options(void);

/* Where the cgroup v2 tree is mounted. The caller frees it. */
int host_cgroup_root(char **out, struct error *err);
/* Mounts bpffs, unless it is mounted already. */
int host_mount_bpffs(struct error *err);
