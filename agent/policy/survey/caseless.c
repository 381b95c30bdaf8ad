/*
 * A file server or an overlay's layer can ignore case with no sign that the BPF programs could see.
 * So we test each such mount that the policy opens, by looking up a name there in the other case.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/pattern.h"
#include "policy/survey/survey.h"

/* An overlay's names come from several layers, so more of them are tried. */
#define OVERLAY_TRIES 64
/* The most directories to open in search of a name that has a letter. */
#define DIRECTORY_LIMIT 16

DEFINE_AUTO(FILE, endmntent)

/* When two findings differ, the later one in this list wins. */
enum finding {
	CANNOT_TELL,
	KEEPS_CASE,
	IGNORES_CASE,
};

struct trial {
	unsigned names, directories; /* how many more of each may be tried */
};

/* Whether a filesystem type keeps case, or lets the BPF programs see when it does not. */
static bool needs_no_trial(const char *type)
{
	static const char *const types[] = {
		"ext2",     "ext3",      "ext4",      "xfs",         "btrfs",   "f2fs",
		"tmpfs",    "ramfs",     "rootfs",    "squashfs",    "erofs",   "vfat",
		"exfat",    "proc",      "sysfs",     "devtmpfs",    "devpts",  "cgroup",
		"cgroup2",  "mqueue",    "hugetlbfs", "binfmt_misc", "autofs",  "bpf",
		"debugfs",  "tracefs",   "pstore",    "securityfs",  "fusectl", "configfs",
		"efivarfs", "selinuxfs", "nsfs",      "rpc_pipefs",  "nfsd",    "fuse.lxcfs",
	};

	for (size_t i = 0; i < COUNT(types); i++)
		if (strcmp(type, types[i]) == 0)
			return true;
	return false;
}

static bool is_listed(const char *path, const char *name)
{
	AUTO(closedir_auto) DIR *dir = opendir(path);

	for (struct dirent *entry; dir && (entry = readdir(dir));)
		if (strcmp(entry->d_name, name) == 0)
			return true;
	return false;
}

static enum finding try_name(const char *dir, const char *name)
{
	AUTO_FREE char *other = xstrdup(name), *path = NULL;
	struct stat status;

	for (char *at = other; *at; at++)
		*at ^= isascii(*at) && isalpha(*at) ? 'a' ^ 'A' : 0;
	if (strcmp(other, name) == 0)
		return CANNOT_TELL;
	path = xasprintf("%s/%s", dir, other);
	if (lstat(path, &status) < 0)
		return errno == ENOENT ? KEEPS_CASE : CANNOT_TELL;
	return is_listed(dir, other) ? KEEPS_CASE : IGNORES_CASE;
}

static enum finding try_directory(const char *path, struct trial *trial)
{
	AUTO(closedir_auto) DIR *dir = opendir(path);
	enum finding finding = CANNOT_TELL;
	struct dirent *entry;

	/* A bind-mounted file has no names beneath it, so case cannot matter. */
	if (!dir)
		return errno == ENOTDIR ? KEEPS_CASE : CANNOT_TELL;
	while (trial->names && finding != IGNORES_CASE && (entry = readdir(dir))) {
		enum finding found = try_name(path, entry->d_name);

		trial->names -= found != CANNOT_TELL;
		if (found == CANNOT_TELL && entry->d_type == DT_DIR && trial->directories &&
		    entry->d_name[strspn(entry->d_name, ".")]) {
			AUTO_FREE char *inner = xasprintf("%s/%s", path, entry->d_name);

			trial->directories--;
			found = try_directory(inner, trial);
		}
		finding = found > finding ? found : finding;
	}
	return finding;
}

/*
 * Whether a rule opens anything on the mount at `place`. Listing a parent such as / does not count,
 * so that we do not touch mounts that may be slow, dead or another user's.
 */
static bool opens_place(const struct rule *rule, const char *place)
{
	if (rule->kind != FILES_LIST)
		return rule_grants_paths(rule) && patterns_may_overlap(&rule->targets, place);
	VEC_EACH (target, &rule->targets) {
		const char *rest;
		AUTO_FREE char *prefix = pattern_literal_prefix(*target, &rest);

		if (*rest ? patterns_may_overlap(&(struct strings){ target, 1, 1 }, place)
			  : path_is_within(prefix, place))
			return true;
	}
	return false;
}

/* Whether the policy both opens something on the mount and holds something back there. */
static bool case_matters(const struct policy *policy, const char *place)
{
	bool opens = false, withholds = false;

	VEC_EACH (rule, &policy->rules) {
		bool restricts = rule_protects_files(rule) || rule->kind == EXEC_DENY;

		if (restricts || rule_grants_paths(rule))
			withholds = withholds ||
				    patterns_may_overlap(
					    restricts ? &rule->targets : &rule->excepts, place);
		opens = opens || opens_place(rule, place);
	}
	return opens && withholds;
}

/* `dir` is where this process finds the mount that the workload has at `place`. */
static enum finding try_mount(const struct survey *survey, const char *type, const char *dir,
			      const char *place)
{
	const struct trial each = { strcmp(type, "overlay") == 0 ? OVERLAY_TRIES : 1,
				    DIRECTORY_LIMIT };
	const char *workdir = policy_var(survey->policy, "WORKDIR");
	const char *rest = workdir && place[1] ? path_beneath(workdir, place) : NULL;
	enum finding finding = try_directory(dir, (struct trial[]){ each });

	/* Windows sets case sensitivity for each directory, so test the working directory too. */
	if (rest && *rest && finding != IGNORES_CASE) {
		AUTO_FREE char *inner = xasprintf("%s%s", dir, rest);
		enum finding found = try_directory(inner, (struct trial[]){ each });

		finding = found > finding ? found : finding;
	}
	return finding;
}

int find_caseless_mounts(struct survey *survey, pid_t pid, struct error *err)
{
	struct policy *policy = survey->policy;
	AUTO_FREE char *process = pid ? xasprintf("/proc/%d", pid) : xstrdup("/proc/self");
	AUTO_FREE char *list = xasprintf("%s/mounts", process),
		       *root = xasprintf("%s/root", process);
	AUTO(strings_clear) struct strings patterns = { 0 };
	AUTO(endmntent_auto) FILE *mounts = NULL;
	/*
	 * A container that is being created has not entered its root, so its mounts lie beneath
	 * `top`.
	 */
	AUTO_FREE char *top = same_file(root, policy->root) ? NULL : realpath(policy->root, NULL);
	char line[4 * PATH_LIMIT + 1024];
	struct mntent mount;
	struct rule *added;

	policy->either_case = policy->weakenings & WEAK_CASE_INSENSITIVE;
	if (policy->either_case)
		return 0;
	mounts = setmntent(list, "re");
	if (!mounts)
		return fail_errno(err, "cannot read %s", list);
	while (getmntent_r(mounts, &mount, line, sizeof(line))) {
		const char *rest = top ? path_beneath(mount.mnt_dir, top) : mount.mnt_dir;
		const char *place = rest && !*rest ? "/" : rest;
		AUTO_FREE char *dir = NULL, *escaped = NULL;
		enum finding finding;

		if (!place || needs_no_trial(mount.mnt_type) || !case_matters(policy, place))
			continue;
		dir = xasprintf("%s%s", root, mount.mnt_dir);
		escaped = pattern_escape(place[1] ? place : "");
		finding = try_mount(survey, mount.mnt_type, dir, place);
		policy->either_case |= finding == CANNOT_TELL;
		if (finding == IGNORES_CASE)
			VEC_PUSH(&patterns, xasprintf("%s/*", escaped));
	}
	added = survey_add_rule(survey, FILES_DENY, ADDED_FIRM, "",
				"this mount ignores case, so another spelling would pass a deny",
				&patterns);
	/* Name the rule as the kernel names the same denial, since the remedy is the same. */
	if (added)
		free(TAKE_AS(added->text, xstrdup(reason_name(RULE_CASE_INSENSITIVE))));
	return 0;
}
