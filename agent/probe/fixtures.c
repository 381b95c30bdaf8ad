#include "probe/fixtures.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/survey/visible_paths.h"

/* No kernel can start this, so an exec that is allowed ends in ENOEXEC and nothing ever runs. */
#define CONTENT "A file of bailiff's probe.\n"

int fixtures_name(struct fixtures *fixtures, const char *sandbox_id, struct error *err)
{
	AUTO_FREE char *hex = NULL;
	uint8_t random[8];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return fail_errno(err, "cannot get random bytes");
	hex = text_hex(random, sizeof(random));
	fixtures->name = xasprintf(FIXTURE_FOLDER "%s", sandbox_id ?: hex);
	return 0;
}

/* The workload may own the parent, so no link is followed and nothing that exists is opened. */
static void make(const struct fixtures *fixtures, const char *parent, struct place *place)
{
	struct open_how how = { .flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int file = -1;
	struct statvfs filesystem;
	mode_t mask = umask(0);

	*place = (struct place){ .tried = true, .folder = -1 };
	place->parent =
		syscall(SYS_openat2, fixtures->root, *parent ? parent : "/", &how, sizeof(how));
	if (place->parent >= 0 && mkdirat(place->parent, fixtures->name, 0755) == 0) {
		how.resolve |= RESOLVE_NO_XDEV;
		place->folder =
			syscall(SYS_openat2, place->parent, fixtures->name, &how, sizeof(how));
	}
	if (place->folder >= 0)
		file = openat(place->folder, FIXTURE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			      0700);
	umask(mask);
	place->made = file >= 0 && fchown(file, fixtures->owner, -1) == 0 &&
		      write_all(file, CONTENT, strlen(CONTENT)) == 0 &&
		      fstatvfs(file, &filesystem) == 0;
	place->runnable = place->made && !(filesystem.f_flag & ST_NOEXEC);
}

/* A fixture there would change the times of a directory that is the workload's, or enter a layer.
 */
static bool is_in_workspace(const struct fixtures *fixtures, const struct tables *tables,
			    const char *parent, const char *path)
{
	const struct policy *policy = fixtures->policy;
	const char *workdir = policy_var(policy, "WORKDIR");

	return workdir && path_is_within(*parent ? parent : "/", workdir) &&
	       !path_is_private(policy, parent) &&
	       (fixtures->attested || policy_has_layer(policy) ||
		tables_judge_path(tables, path, false, ACCESS_WRITE).flags & RULING_ALLOW);
}

char *fixtures_find(struct fixtures *fixtures, const struct tables *tables, enum access access,
		    bool allowed)
{
	fixtures->wanted = false;
	for (size_t i = 0; i < PLACE_COUNT; i++) {
		AUTO_FREE char *path =
			xasprintf("%s/%s/" FIXTURE_FILE, fixture_parents[i], fixtures->name);
		struct ruling ruling = tables_judge_path(tables, path, false, access);
		struct place *place = &fixtures->places[i];

		/* A digest rule allows only one particular file, which the fixture is not. */
		if (((ruling.flags & RULING_ALLOW) != 0) != allowed || (allowed && ruling.detail))
			continue;
		fixtures->wanted = true;
		if (is_in_workspace(fixtures, tables, fixture_parents[i], path))
			continue;
		if (!place->tried)
			make(fixtures, fixture_parents[i], place);
		if (access == ACCESS_EXEC ? place->runnable : place->made)
			return TAKE(path);
	}
	return NULL;
}

void fixtures_clear(struct fixtures *fixtures)
{
	for (struct place *place = fixtures->places; place < fixtures->places + PLACE_COUNT;
	     place++) {
		if (!place->tried)
			continue;
		if (place->folder >= 0) {
			unlinkat(place->folder, FIXTURE_FILE, 0);
			unlinkat(place->parent, fixtures->name, AT_REMOVEDIR);
		}
		close_descriptor(&place->folder);
		close_descriptor(&place->parent);
	}
	free(fixtures->name);
}
