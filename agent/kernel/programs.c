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

#define LINK_DIR PIN_DIR "/links"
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
	if (code)
		return fail(err,
			    "the kernel rejects bailiff's programs (%s); please report "
			    "the output of `BAILIFF_DEBUG=1 bailiff doctor`",
			    last_warning);
	return 0;
}

static int attach(struct bpf_program *program, int cgroup, struct error *err)
{
	AUTO(bpf_link__destroy_auto) struct bpf_link *link = NULL;
	const char *name = bpf_program__name(program);
	enum bpf_prog_type type = bpf_program__type(program);
	AUTO_FREE char *pin =
		xasprintf("%s/%s", type == BPF_PROG_TYPE_SYSCALL ? PIN_DIR : LINK_DIR, name);

	if (type == BPF_PROG_TYPE_SYSCALL)
		return bpf_program__pin(program, pin) < 0 ? fail_errno(err, "cannot pin %s", pin)
							  : 0;
	link = type == BPF_PROG_TYPE_LSM ? bpf_program__attach_lsm(program)
					 : bpf_program__attach_cgroup(program, cgroup);
	if (!link)
		return fail_errno(err, "cannot attach the program %s", name);
	if (bpf_link__pin(link, pin) < 0)
		return fail_errno(err, "cannot pin %s", pin);
	return 0;
}

static int attach_and_pin(struct bpf_object *object, struct error *err)
{
	AUTO_FREE char *root = NULL;
	AUTO_FREE char *mark = xasprintf(BUILD_MARK "%s", build_id());
	AUTO_CLOSE int cgroup = -1;
	struct bpf_program *program;
	struct bpf_map *map;

	if (host_cgroup_root(&root, err) < 0 || make_dirs(PIN_DIR, 0700, err) < 0 ||
	    make_dirs(LINK_DIR, 0700, err) < 0)
		return -1;
	cgroup = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (cgroup < 0)
		return fail_errno(err, "cannot open %s", root);
	bpf_object__for_each_map (map, object) {
		AUTO_FREE char *pin = xasprintf(PIN_DIR "/%s", bpf_map__name(map));

		if (!bpf_map__is_internal(map) && bpf_map__pin(map, pin) < 0)
			return fail_errno(err, "cannot pin %s", pin);
	}
	bpf_object__for_each_program (program, object)
		if (bpf_program__autoload(program) && attach(program, cgroup, err) < 0)
			return -1;
	return make_dirs(mark, 0700, err);
}

int programs_install(struct error *err)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "bailiff");
	AUTO(bpf_object__close_auto) struct bpf_object *object = NULL;
	struct error ignored;
	size_t size;
	const void *bytes = bailiff_bpf__elf_bytes(&size);

	libbpf_set_print(keep_warning);
	object = bpf_object__open_mem(bytes, size, &options);
	if (!object)
		return fail_errno(err, "cannot read the built-in programs (%s)", last_warning);
	if (choose_programs(object, err) < 0 || load(object, err) < 0 ||
	    host_mount_bpffs(err) < 0 || programs_remove(err) < 0)
		return -1;
	if (attach_and_pin(object, err) == 0)
		return 0;
	programs_remove(&ignored);
	return -1;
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
	static const char *const order[] = { BUILD_MARK "*", LINK_DIR "/*", PIN_DIR "/*", PIN_DIR };

	for (size_t i = 0; i < COUNT(order); i++) {
		AUTO(strings_clear) struct strings paths = { 0 };

		find(order[i], &paths);
		VEC_EACH (path, &paths) {
			/* With the last reference in our hands, closing detaches before we return.
			 */
			AUTO_CLOSE __attribute__((unused)) int held = bpf_obj_get(*path);

			if (remove(*path) < 0)
				return fail_errno(err, "cannot remove %s", *path);
		}
	}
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
