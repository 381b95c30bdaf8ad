#include "kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "bailiff.skel.h"
#include "base/build.h"
#include "base/file.h"
#include "kernel/layout.h"

#define LINK_DIR PIN_DIR "/links"
/* Where new links gather. They then change places with the old, so LINK_DIR is always whole. */
#define SPARE_DIR PIN_DIR "/spare"
#define LAYOUT_MARK PIN_DIR "/layout-"
/* Made last, so that its presence says that everything else is there. */
#define BUILD_MARK PIN_DIR "/build-"

DEFINE_AUTO(struct bpf_object, bpf_object__close)
DEFINE_AUTO(struct bpf_link, bpf_link__destroy)
DEFINE_AUTO(struct btf, btf__free)

/* Programs that fit only some kernels. On the others, another program sees the same calls. */
static const struct variant {
	const char *program;
	int arguments; /* that its hook must take, or 0 for any number */
} variants[] = {
	{ "file_times", 3 },    { "file_times_old", 2 }, { "file_set_acl", 0 },
	{ "file_drop_acl", 0 }, { "file_set_flags", 0 }, { "file_ioctl32", 0 },
};

/* libbpf explains a failure in warnings. The last ones say the most. */
static char last_warning[512];

static int keep_warning(enum libbpf_print_level level, const char *format, va_list args)
{
	AUTO_FREE char *text = NULL;

	if (level != LIBBPF_WARN || vasprintf(&text, format, args) < 0) {
		text = NULL;
		return 0;
	}
	if (getenv("BAILIFF_DEBUG"))
		fputs(text, stderr);
	if (!last_warning[0] || strstr(text, "load failed"))
		snprintf(last_warning, sizeof(last_warning), "%.*s", (int)strcspn(text, "\n"),
			 text);
	return 0;
}

static const struct variant *variant_of(const struct bpf_program *program)
{
	for (size_t i = 0; i < COUNT(variants); i++)
		if (strcmp(variants[i].program, bpf_program__name(program)) == 0)
			return &variants[i];
	return NULL;
}

static int choose_programs(struct bpf_object *object, struct error *err)
{
	AUTO(btf__free_auto) struct btf *kernel = NULL;
	struct bpf_program *program;

	if (host_btf(&kernel, err) < 0)
		return -1;
	bpf_object__for_each_program (program, object) {
		const struct variant *variant = variant_of(program);
		const char *hook;
		int arguments;

		if (bpf_program__type(program) != BPF_PROG_TYPE_LSM)
			continue;
		hook = strchr(bpf_program__section_name(program), '/') + 1;
		arguments = host_hook_arguments(kernel, hook);
		if (variant)
			bpf_program__set_autoload(program, variant->arguments
								   ? arguments == variant->arguments
								   : arguments >= 0);
		else if (arguments < 0)
			return fail(
				err,
				"the kernel has no LSM hook \"%s\"; boot one built with "
				"CONFIG_BPF_LSM, CONFIG_SECURITY_PATH and CONFIG_SECURITY_NETWORK",
				hook);
	}
	/* One of the two must fit, or times would go unjudged. */
	if (host_hook_arguments(kernel, "inode_setattr") / 2 != 1)
		return fail(err,
			    "the kernel's LSM hook \"inode_setattr\" is missing or has changed; "
			    "use a newer bailiff");
	return 0;
}

static int load(struct bpf_object *object, struct error *err)
{
	int code = -bpf_object__load(object);

	if (code == EPERM)
		return fail(err,
			    "the kernel refuses to load LSM programs, even for root: it is locked "
			    "down, or this is a container; use a host or a virtual machine "
			    "that allows them");
	/* Newer kernels withhold this kind of map along with the module. */
	if (code && libbpf_probe_bpf_map_type(BPF_MAP_TYPE_INODE_STORAGE, NULL) == 0)
		return fail(
			err,
			"the BPF security module is not active, so LSM programs would never "
			"run; add bpf to the lsm= list on the kernel's command line and reboot");
	if (code)
		return fail(err,
			    "the kernel rejects bailiff's programs (%s); please report "
			    "the output of `BAILIFF_DEBUG=1 bailiff doctor`",
			    last_warning);
	return 0;
}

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
	AUTO(bpf_link__destroy_auto) struct bpf_link *link = NULL;
	const char *name = bpf_program__name(program);
	AUTO_FREE char *pin = xasprintf(SPARE_DIR "/%s", name);

	link = strncmp(bpf_program__section_name(program), "cgroup", strlen("cgroup")) == 0
		       ? bpf_program__attach_cgroup(program, cgroup)
		       : bpf_program__attach_lsm(program);
	if (!link)
		return fail_errno(err, "cannot attach the program %s", name);
	if (bpf_link__pin(link, pin) < 0)
		return fail_errno(err, "cannot pin %s", pin);
	return 0;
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
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "bailiff");
	AUTO(bpf_object__close_auto) struct bpf_object *object = NULL;
	AUTO_FREE char *digest = NULL, *layout = NULL;
	struct error ignored;
	size_t size;
	const void *bytes = bailiff_bpf__elf_bytes(&size);

	libbpf_set_print(keep_warning);
	object = bpf_object__open_mem(bytes, size, &options);
	if (!object)
		return fail_errno(err, "cannot read the built-in programs (%s)", last_warning);
	digest = layout_digest(object);
	layout = xasprintf(LAYOUT_MARK "%s", digest);
	if ((in_use && share_maps(object, layout, err) < 0) || choose_programs(object, err) < 0 ||
	    load(object, err) < 0 || host_mount_bpffs(err) < 0 ||
	    (!in_use && programs_remove(err) < 0))
		return -1;
	if (attach_all(object, err) == 0 && pin_the_rest(object, layout, err) == 0)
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

void programs_list(struct strings *names)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	find(LINK_DIR "/*", &paths);
	VEC_EACH (path, &paths)
		strings_add(names, *path + strlen(LINK_DIR "/"));
}
