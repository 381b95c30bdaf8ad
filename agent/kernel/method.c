#include "kernel/method.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/memory.h"

#define SETTING_LIMIT 8192

const char *method_name(enum method method)
{
	return method == METHOD_LSM ? "lsm" : "fmod_ret";
}

static char *read_line(int dir, const char *path)
{
	struct error ignored;
	char *text = NULL;

	if (file_read(dir, path, SETTING_LIMIT, &text, NULL, &ignored) == 0)
		text[strcspn(text, "\n")] = '\0';
	return text;
}

/*
 * Reads the first line of the file `name` in a filesystem of this `type`. If that fails at the
 * `usual` mount point, it uses a private mount. Returns NULL if both fail.
 */
static char *read_setting(const char *type, const char *usual, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", usual, name);
	char *text = read_line(AT_FDCWD, path);
	AUTO_CLOSE int context = text ? -1 : fsopen(type, FSOPEN_CLOEXEC);
	AUTO_CLOSE int top = -1;

	if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		top = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	return top < 0 ? text : read_line(top, name);
}

static char *active_modules(void)
{
	return read_setting("securityfs", "/sys/kernel/security", "lsm");
}

/* The preempt= option on the kernel's command line. If there are several, the last one counts. */
static char *preemption_at_boot(void)
{
	AUTO_FREE char *line = read_line(AT_FDCWD, "/proc/cmdline");
	const char *model = NULL;

	for (char *rest = line, *word; (word = strsep(&rest, " ")) && strcmp(word, "--") != 0;)
		if (strncmp(word, "preempt=", strlen("preempt=")) == 0)
			model = word + strlen("preempt=");
	return xstrdup(model ? model : "unknown");
}

static char *preemption_model(void)
{
	AUTO_FREE char *models = NULL;
	struct utsname system;
	const char *chosen;

	if (uname(&system) < 0)
		return xstrdup("unknown");
	if (!strstr(system.version, "PREEMPT_DYNAMIC"))
		return xstrdup(strstr(system.version, "PREEMPT") ? "full" : "none");
	/*
	 * The file marks the current model, as in "none (voluntary) full". Lockdown hides the file,
	 * but then nobody can change the model that was chosen at boot.
	 */
	models = read_setting("debugfs", "/sys/kernel/debug", "sched/preempt");
	chosen = models ? strchr(models, '(') : NULL;
	if (chosen)
		return xmemdup(chosen + 1, strcspn(chosen + 1, ")"));
	/*
	 * From Linux 6.13 the boot option proves nothing: a kernel may accept "preempt=voluntary"
	 * and offer no such model.
	 */
	return strverscmp(system.release, "6.13") < 0 ? preemption_at_boot() : xstrdup("unknown");
}

int method_check_preemption(struct error *err)
{
	AUTO_FREE char *model = preemption_model();
	AUTO_FREE char *active = NULL;

	if (strcmp(model, "none") == 0 || strcmp(model, "voluntary") == 0)
		return 0;
	active = active_modules();
	return fail(err,
		    "the BPF security module is not active, and the preemption model is %s, under "
		    "which fmod_ret may let calls through; add lsm=%s,bpf to the kernel's command "
		    "line and reboot",
		    model, active ? active : "...");
}

int method_choose(enum method *out, struct error *err)
{
	AUTO_FREE char *active = active_modules();
	AUTO_FREE char *padded = active ? xasprintf(",%s,", active) : NULL;

	/*
	 * If the list of modules cannot be read, assume LSM. The self-test fails if that is wrong.
	 */
	*out = padded && !strstr(padded, ",bpf,") ? METHOD_FMOD_RET : METHOD_LSM;
	return *out == METHOD_LSM ? 0 : method_check_preemption(err);
}
