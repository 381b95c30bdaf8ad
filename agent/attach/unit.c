#include "attach/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "bpf/include/abi.h"
#include "host/process.h"
#include "kernel/host.h"

#define UNIT_DIR "/etc/systemd/system"
#define DROP_IN "bailiff.conf"
#define HEADING "# Written by `bailiff attach --persist`. `bailiff detach %s` removes it.\n"
#define UNIT_NAME_LIMIT 255
#define OUTPUT_LIMIT (1u << 20)

/*
 * The dynamic loader obeys these before the attacher, which is root and unconfined, can drop its
 * environment. systemd has no environment for one command alone, so the whole unit loses them.
 */
static const char *const loader_variables[] = {
	"LD_PRELOAD",        "LD_LIBRARY_PATH",         "LD_AUDIT",
	"LD_ORIGIN_PATH",    "LD_TRACE_LOADED_OBJECTS", "LD_TRACE_PRELINKING",
	"LD_DEBUG",          "LD_DEBUG_OUTPUT",         "LD_PROFILE",
	"LD_PROFILE_OUTPUT", "LD_DYNAMIC_WEAK",         "LD_HWCAP_MASK",
	"LD_ASSUME_KERNEL",  "GLIBC_TUNABLES",
};

int unit_name(const char *given, char **out, struct error *err)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:_.@\\-";
	static const char *const types[] = { ".service", ".scope", ".slice", ".socket", ".mount" };
	const char *dot = strrchr(given, '.'), *type = ".service";

	if (!*given || given[0] == '.' || strlen(given) > UNIT_NAME_LIMIT ||
	    given[strspn(given, allowed)])
		return fail(err, "\"%.300s\" is not a unit's name; give one such as runner.service",
			    given);
	for (size_t i = 0; dot && i < COUNT(types); i++)
		if (strcmp(dot, types[i]) == 0)
			type = "";
	*out = xasprintf("%s%s", given, type);
	return 0;
}

/* What it says on stderr goes to ours. */
static int systemctl(const char *const *words, char **output, struct error *err)
{
	posix_spawn_file_actions_t actions;
	AUTO_CLOSE int reader = -1;
	int ends[2], status, result;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	reader = ends[0];
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	errno = posix_spawnp(&child, words[0], &actions, NULL, (char **)words, environ);
	result = errno ? fail_errno(err, "--unit needs systemd, and systemctl cannot be run") : 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (result < 0)
		return -1;
	result = read_all(reader, "systemctl's output", OUTPUT_LIMIT, output, NULL, err);
	if (waitpid(child, &status, 0) < 0 || status != 0)
		return fail(err, "`systemctl %s` failed", words[1]);
	return result;
}

static int reread_units(struct error *err)
{
	AUTO_FREE char *output = NULL;

	return systemctl((const char *[]){ "systemctl", "daemon-reload", NULL }, &output, err);
}

/* The value in a line NAME=VALUE, or an empty string. */
static char *property(const char *output, const char *name)
{
	AUTO_FREE char *lines = xasprintf("\n%s", output), *key = xasprintf("\n%s=", name);
	const char *found = strstr(lines, key), *value = found ? found + strlen(key) : "";

	return xmemdup(value, strcspn(value, "\n"));
}

int unit_cgroup(const char *unit, char **id, char **out, struct error *err)
{
	const char *words[] = { "systemctl", "show", "--property=Id,ControlGroup,LoadState",
				"--",        unit,   NULL };
	AUTO_FREE char *output = NULL, *root = NULL, *state = NULL, *path = NULL;

	if (host_cgroup_root(&root, err) < 0 || systemctl(words, &output, err) < 0)
		return -1;
	state = property(output, "LoadState");
	if (strcmp(state, "loaded") != 0)
		return fail(
			err,
			"systemd has no unit %s (%s); `systemctl list-units` shows those it has",
			unit, state);
	path = property(output, "ControlGroup");
	*id = property(output, "Id");
	*out = *path ? xasprintf("%s%s", root, path[1] ? path : "") : NULL;
	return 0;
}

int unit_own_cgroup(const char *unit, char **out, struct error *err)
{
	AUTO_FREE char *path = NULL;

	if (process_cgroup(getpid(), &path, err) < 0)
		return -1;
	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		/* systemd puts "_" before a name that could be a cgroup's own file. */
		if (strcmp(slash + 1, unit) == 0 ||
		    (slash[1] == '_' && strcmp(slash + 2, unit) == 0)) {
			*out = TAKE(path);
			return 0;
		}
	}
	return fail(err, "this process is not in the cgroup of %s", unit);
}

static int check_environment(const char *text, const char *where, struct error *err)
{
	for (size_t i = 0; i < COUNT(loader_variables); i++) {
		const char *name = loader_variables[i];

		for (const char *at = text; (at = strstr(at, name)); at++)
			if (at[strlen(name)] == '=' && (at == text || strchr(" \t\n\"", at[-1])))
				return fail(err,
					    "%s sets %s, which would steer bailiff too before each "
					    "start; "
					    "move it into the command, as in ExecStart=env %s=... "
					    "PROGRAM",
					    where, name, name);
	}
	return 0;
}

/* As in "/etc/default/runner (ignore_errors=no)". */
static int check_environment_file(char *value, struct error *err)
{
	AUTO_FREE char *text = NULL;
	char *end = strrchr(value, ' ');

	if (end)
		*end = '\0';
	if (file_read(AT_FDCWD, value, OUTPUT_LIMIT, &text, NULL, err) < 0)
		return 0;
	return check_environment(text, value, err);
}

int unit_check(const char *unit, struct error *err)
{
	const char *words[] = {
		"systemctl",
		"show",
		"--property=Environment,EnvironmentFiles,ExecCondition,ExecStopPost",
		"--",
		unit,
		NULL
	};
	AUTO_FREE char *output = NULL;
	bool cleans_up = false;

	if (systemctl(words, &output, err) < 0)
		return -1;
	for (char *rest = output, *value; (value = strsep(&rest, "\n"));) {
		const char *key = strsep(&value, "=");

		if (!value || !*value)
			continue;
		if ((strcmp(key, "Environment") == 0 && check_environment(value, unit, err) < 0) ||
		    (strcmp(key, "EnvironmentFiles") == 0 &&
		     check_environment_file(value, err) < 0))
			return -1;
		if (strcmp(key, "ExecCondition") == 0 && !strstr(value, "path=" ATTACHER_PATH " "))
			return fail(
				err,
				"%s has an ExecCondition=, which would run before it is confined; "
				"make that an ExecStartPre=",
				unit);
		cleans_up |= strcmp(key, "ExecStopPost") == 0;
	}
	if (cleans_up)
		warn("if a start of %s cannot be confined, systemd still runs its ExecStopPost=, "
		     "unconfined; have that run nothing that the workload can write",
		     unit);
	return 0;
}

char *unit_drop_in(const char *unit)
{
	return xasprintf(UNIT_DIR "/%s.d/" DROP_IN, unit);
}

static void put_word(const char *word, FILE *out)
{
	fputs(" \"", out);
	for (const unsigned char *at = (const void *)word; *at; at++) {
		if (*at == '%' || *at == '$')
			fputc(*at, out);
		if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			fprintf(out, "\\x%02x", *at);
		else
			fputc(*at, out);
	}
	fputc('"', out);
}

static int link_attacher(struct error *err)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	unlink(ATTACHER_PATH ".new");
	if (make_dirs(SETTINGS_DIR, 0755, err) < 0)
		return -1;
	if (!program || symlink(program, ATTACHER_PATH ".new") < 0 ||
	    rename(ATTACHER_PATH ".new", ATTACHER_PATH) < 0)
		return fail_errno(err, "cannot write " ATTACHER_PATH);
	return 0;
}

int unit_persist(const char *unit, const char *sandbox, const struct strings *arguments,
		 struct error *err)
{
	AUTO_FREE char *dir = xasprintf(UNIT_DIR "/%s.d", unit);
	AUTO_FREE char *path = unit_drop_in(unit), *draft = xasprintf("%s.new", path);
	bool written;
	FILE *out;

	if (link_attacher(err) < 0 || make_dirs(dir, 0755, err) < 0)
		return -1;
	out = fopen(draft, "we");
	if (!out)
		return fail_errno(err, "cannot write %s", draft);
	/* A condition runs before the unit's own ExecStartPre=, which is thus confined too. */
	fprintf(out,
		HEADING "[Unit]\nAfter=bailiff.service\n\n[Service]\nExecCondition=+" ATTACHER_PATH,
		sandbox);
	VEC_EACH (word, arguments)
		put_word(*word, out);
	fputs("\nUnsetEnvironment=", out);
	for (size_t i = 0; i < COUNT(loader_variables); i++)
		fprintf(out, "%s%c", loader_variables[i],
			i + 1 < COUNT(loader_variables) ? ' ' : '\n');
	written = fflush(out) == 0 && fsync(fileno(out)) == 0;
	if (fclose(out) != 0 || !written || rename(draft, path) < 0)
		return fail_errno(err, "cannot write %s", path);
	return reread_units(err);
}

int unit_release(const char *sandbox, struct error *err)
{
	AUTO_FREE char *heading = xasprintf(HEADING, sandbox);
	AUTO(globfree) glob_t found = { 0 };
	int count = 0;

	glob(UNIT_DIR "/*.d/" DROP_IN, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *path = found.gl_pathv[i];
		AUTO_FREE char *text = NULL;

		if (file_read(AT_FDCWD, path, OUTPUT_LIMIT, &text, NULL, err) < 0 ||
		    strncmp(text, heading, strlen(heading)) != 0)
			continue;
		if (unlink(path) < 0)
			return fail_errno(err, "cannot remove %s", path);
		rmdir(dirname(path));
		count++;
	}
	return count && reread_units(err) < 0 ? -1 : count;
}
