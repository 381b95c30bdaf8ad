#include "run/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "policy/pattern.h"
#include "policy/survey/visible_paths.h"

#define NAME_LIMIT 100000
#define TIME_LIMIT_MS 2000

struct place {
	char *path;
	dev_t device;
};

struct survey {
	const struct view *view;
	struct inventory *inventory;
	VEC(struct place) queue;
	uint64_t deadline_ms;
};

static bool has_room(const struct survey *survey)
{
	return json_object_size(survey->inventory->inodes) < NAME_LIMIT &&
	       monotonic_ms() < survey->deadline_ms;
}

static void note(struct inventory *inventory, const char *path, ino_t inode)
{
	json_object_set_new_nocheck(inventory->inodes, path, json_integer((json_int_t)inode));
}

static void note_listed(struct inventory *inventory, const char *path)
{
	json_object_set_new_nocheck(inventory->listed, path, json_true());
}

static void add_top(struct survey *survey, const struct policy *policy, const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (!*path || !has_room(survey) || path_is_private(policy, path) ||
	    path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
	    strcmp(path, "/dev") == 0)
		return;
	fd = view_open(survey->view, path, O_PATH | O_NOFOLLOW);
	if (fd < 0 && errno == ENOENT)
		note_listed(survey->inventory, path);
	if (fd < 0 || fstat(fd, &status) < 0)
		return;
	note(survey->inventory, path, status.st_ino);
	if (S_ISDIR(status.st_mode))
		VEC_PUSH(&survey->queue, (struct place){ xstrdup(path), status.st_dev });
}

static void list(struct survey *survey, struct place place)
{
	AUTO_CLOSE int fd = view_open(survey->view, place.path, O_RDONLY | O_DIRECTORY);
	AUTO(closedir_auto) DIR *dir = NULL;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_dev != place.device)
		return;
	dir = fdopendir(TAKE_FD(fd));
	while (dir && has_room(survey)) {
		AUTO_FREE char *path = NULL;
		struct dirent *entry;

		errno = 0;
		entry = readdir(dir);
		if (!entry) {
			if (!errno)
				note_listed(survey->inventory, place.path);
			return;
		}
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		path = xasprintf("%s/%s", place.path[1] ? place.path : "", entry->d_name);
		note(survey->inventory, path, entry->d_ino);
		if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
			VEC_PUSH(&survey->queue, (struct place){ TAKE(path), place.device });
	}
}

void inventory_take(const struct policy *policy, const struct view *view, struct inventory *out)
{
	struct survey survey = { .view = view,
				 .inventory = out,
				 .deadline_ms = monotonic_ms() + TIME_LIMIT_MS };

	*out = (struct inventory){ json_object(), json_object() };
	if (policy->audit_mode)
		add_top(&survey, policy, policy_var(policy, "WORKDIR"));
	VEC_EACH (rule, &policy->rules) {
		for (size_t i = 0; rule->kind == FILES_WRITE && i < rule->targets.count; i++) {
			const char *rest;
			AUTO_FREE char *top = pattern_literal_prefix(rule->targets.items[i], &rest);

			add_top(&survey, policy, top);
		}
	}
	for (size_t i = 0; i < survey.queue.count; i++) {
		AUTO_FREE char *path = survey.queue.items[i].path;

		if (has_room(&survey) && !json_object_get(out->listed, path))
			list(&survey, survey.queue.items[i]);
	}
	free(survey.queue.items);
}

enum presence inventory_find(const struct inventory *inventory, const char *path)
{
	AUTO_FREE char *above = xstrdup(path);

	if (json_object_get(inventory->inodes, path))
		return PRESENT;
	for (char *slash; (slash = strrchr(above, '/')); *slash = '\0') {
		if (json_object_get(inventory->listed, above))
			return ABSENT;
		if (json_object_get(inventory->inodes, above))
			break;
	}
	return PRESENCE_UNKNOWN;
}

void inventory_clear(struct inventory *inventory)
{
	json_decref(inventory->inodes);
	json_decref(inventory->listed);
}
