#include "kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/build.h"
#include "base/file.h"
#include "kernel/layout.h"
#include "kernel/object.h"

#define LINK_DIR PIN_DIR "/links"
/* Where new links gather. They then change places with the old, so LINK_DIR is always whole. */
#define SPARE_DIR PIN_DIR "/spare"
#define LAYOUT_MARK PIN_DIR "/layout-"
#define FMOD_RET_MARK PIN_DIR "/method-fmod_ret"
/* Made last, so that its presence says that everything else is there. */
#define BUILD_MARK PIN_DIR "/build-"

static void find(const char *pattern, struct strings *paths)
{
	glob_t found;

	if (glob(pattern, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		strings_add(paths, found.gl_pathv[i]);
	globfree(&found);
}

static int remove_matching(const char *pattern, struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	find(pattern, &paths);
	VEC_EACH (path, &paths) {
		/* With the last reference in our hands, closing detaches before we return. */
		AUTO_CLOSE __attribute__((unused)) int held = bpf_obj_get(*path);

		if (remove(*path) < 0)
			return fail_errno(err, "cannot remove %s", *path);
	}
	return 0;
}

static int attach(struct bpf_program *program, int cgroup, struct error *err)
{
	const char *name = bpf_program__name(program);
	AUTO_FREE char *pin = xasprintf(SPARE_DIR "/%s", name);
	bool on_cgroup =
		strncmp(bpf_program__section_name(program), "cgroup", strlen("cgroup")) == 0;
	AUTO_CLOSE int link = bpf_link_create(bpf_program__fd(program), on_cgroup ? cgroup : 0,
					      bpf_program__expected_attach_type(program), NULL);

	if (link < 0)
		return fail_errno(err, "cannot attach the program %s", name);
	return bpf_obj_pin(link, pin) < 0 ? fail_errno(err, "cannot pin %s", pin) : 0;
}

static int attach_all(struct bpf_object *object, struct error *err)
{
	AUTO_FREE char *root = NULL;
	AUTO_CLOSE int cgroup = -1;
	struct bpf_program *program;

	if (host_cgroup_root(&root, err) < 0 || make_dirs(PIN_DIR, 0700, err) < 0 ||
	    make_dirs(LINK_DIR, 0700, err) < 0 || remove_matching(SPARE_DIR "/*", err) < 0 ||
	    make_dirs(SPARE_DIR, 0700, err) < 0)
		return -1;
	cgroup = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (cgroup < 0)
		return fail_errno(err, "cannot open %s", root);
	bpf_object__for_each_program (program, object)
		if (bpf_program__autoload(program) &&
		    bpf_program__type(program) != BPF_PROG_TYPE_SYSCALL &&
		    attach(program, cgroup, err) < 0)
			return -1;
	if (renameat2(AT_FDCWD, SPARE_DIR, AT_FDCWD, LINK_DIR, RENAME_EXCHANGE) < 0)
		return fail_errno(err, "cannot move the new programs into " LINK_DIR);
	return 0;
}

static int pin_as(int fd, const char *name, struct error *err)
{
	AUTO_FREE char *pin = xasprintf(PIN_DIR "/%s", name);

	unlink(PIN_DIR "/draft");
	if (bpf_obj_pin(fd, PIN_DIR "/draft") < 0 || rename(PIN_DIR "/draft", pin) < 0)
		return fail_errno(err, "cannot pin %s", pin);
	return 0;
}

static int pin_the_rest(struct bpf_object *object, const char *layout, struct error *err)
{
	AUTO_FREE char *mark = xasprintf(BUILD_MARK "%s", build_id());
	AUTO(strings_clear) struct strings earlier = { 0 };
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_map (map, object)
		if (map_is_state(map) && pin_as(bpf_map__fd(map), bpf_map__name(map), err) < 0)
			return -1;
	bpf_object__for_each_program (program, object)
		if (bpf_program__type(program) == BPF_PROG_TYPE_SYSCALL &&
		    pin_as(bpf_program__fd(program), bpf_program__name(program), err) < 0)
			return -1;
	if (remove_matching(SPARE_DIR "/*", err) < 0 || make_dirs(layout, 0700, err) < 0)
		return -1;
	find(BUILD_MARK "*", &earlier);
	if (!earlier.count)
		return make_dirs(mark, 0700, err);
	return rename(earlier.items[0], mark) < 0 ? fail_errno(err, "cannot make %s", mark) : 0;
}

static int share_maps(struct bpf_object *object, const char *layout, struct error *err)
{
	struct bpf_map *map;

	if (access(layout, F_OK) < 0)
		return fail(err,
			    "sandboxes are running under another build of bailiff, whose maps "
			    "this one cannot take over; they stay confined. Use that build until "
			    "they end, or end them with `bailiff unload --force`");
	bpf_object__for_each_map (map, object) {
		AUTO_CLOSE int pinned =
			map_is_state(map) ? programs_open(bpf_map__name(map), err) : -1;

		if (map_is_state(map) && pinned < 0)
			return -1;
		if (pinned >= 0 && bpf_map__reuse_fd(map, pinned) < 0)
			return fail_errno(err, "cannot take over the map %s", bpf_map__name(map));
	}
	return 0;
}

int programs_install(bool in_use, struct error *err)
{
	AUTO(object_close_auto) struct object *fitted = NULL;
	AUTO_FREE char *digest = NULL, *layout = NULL;
	struct bpf_object *object;
	struct error ignored;

	if (object_open(&fitted, err) < 0)
		return -1;
	object = object_contents(fitted);
	digest = layout_digest(object);
	layout = xasprintf(LAYOUT_MARK "%s", digest);
	if ((in_use && share_maps(object, layout, err) < 0) || object_load(fitted, err) < 0 ||
	    host_mount_bpffs(err) < 0 || (!in_use && programs_remove(err) < 0))
		return -1;
	if (attach_all(object, err) == 0 &&
	    (object_method(fitted) == METHOD_LSM || make_dirs(FMOD_RET_MARK, 0700, err) == 0) &&
	    pin_the_rest(object, layout, err) == 0)
		return 0;
	if (in_use)
		remove_matching(SPARE_DIR "/*", &ignored);
	else
		programs_remove(&ignored);
	return -1;
}

enum pin_state programs_state(void)
{
	AUTO(strings_clear) struct strings marks = { 0 };

	find(BUILD_MARK "*", &marks);
	if (!marks.count)
		return PINS_NONE;
	return strcmp(marks.items[0] + strlen(BUILD_MARK), build_id()) == 0 ? PINS_OURS
									    : PINS_OTHER_BUILD;
}

enum method programs_method(void)
{
	return access(FMOD_RET_MARK, F_OK) == 0 ? METHOD_FMOD_RET : METHOD_LSM;
}

int programs_check_sound(struct error *err)
{
	return programs_method() == METHOD_LSM ? 0 : method_check_preemption(err);
}

int programs_remove(struct error *err)
{
	static const char *const order[] = { BUILD_MARK "*", PIN_DIR "/*/*", PIN_DIR "/*",
					     PIN_DIR };

	for (size_t i = 0; i < COUNT(order); i++)
		if (remove_matching(order[i], err) < 0)
			return -1;
	return 0;
}

int programs_open(const char *name, struct error *err)
{
	AUTO_FREE char *pin = xasprintf(PIN_DIR "/%s", name);
	int fd = bpf_obj_get(pin);

	return fd < 0 ? fail_errno(err, "cannot open %s", pin) : fd;
}

int programs_run(const char *name, void *argument, size_t size, struct error *err)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = argument, .ctx_size_in = size);
	AUTO_CLOSE int program = programs_open(name, err);

	if (program < 0)
		return -1;
	if (bpf_prog_test_run_opts(program, &run) < 0)
		return fail_errno(err, "cannot run the program %s", name);
	return (int)run.retval;
}

int programs_open_attached(const char *name, struct error *err)
{
	AUTO_FREE char *pin = xasprintf("links/%s", name);
	AUTO_CLOSE int link = programs_open(pin, err);
	struct bpf_link_info info = { 0 };
	uint32_t size = sizeof(info);
	int fd = -1;

	if (link < 0)
		return -1;
	if (bpf_obj_get_info_by_fd(link, &info, &size) == 0)
		fd = bpf_prog_get_fd_by_id(info.prog_id);
	return fd < 0 ? fail_errno(err, "cannot open the program %s", name) : fd;
}

void programs_list(struct strings *names)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	find(LINK_DIR "/*", &paths);
	VEC_EACH (path, &paths)
		strings_add(names, *path + strlen(LINK_DIR "/"));
}
