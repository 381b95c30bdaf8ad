/* What a host must have before anything is loaded. Each error names the cause and the fix. */
#pragma once

#include "base/error.h"

#define BPFFS_DIR "/sys/fs/bpf"

struct requirement {
	const char *name; /* as `doctor` lists it */
	int (*check)(struct error *err);
};

/* Ends with a row of NULLs. None of them changes anything. */
extern const struct requirement host_requirements[];

int host_check(struct error *err);
int host_check_root(struct error *err);

/* Where the cgroup v2 tree is mounted. The caller frees it. */
int host_cgroup_root(char **out, struct error *err);
/* Mounts bpffs, where nobody has. */
int host_mount_bpffs(struct error *err);

/* How many arguments an LSM hook takes, or -1 if the kernel has no such hook. */
struct btf;
int host_hook_arguments(const struct btf *kernel, const char *hook);
int host_btf(struct btf **out, struct error *err);
