#include "members/layers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "event/fields.h"
#include "host/cgroup.h"
#include "members/vet.h"
#include "policy/units.h"
#include "workspace/changes.h"
#include "workspace/image.h"
#include "workspace/mount.h"

#define MEBIBYTE (UINT64_C(1) << 20)
#define FREE_SPACE_DIVISOR 4
/* How many layers of the default size a member has room for. */
#define DEFAULT_LAYERS 8
#define GIT_DIR_LIMIT 16
#define RECORD_BYTES (4u << 20)

struct holdings {
	size_t count;
	uint64_t bytes;
};

/* Whether its image may yet be mounted for a workload. A cgroup is made before its layer. */
static bool may_grow(const struct layer *layer)
{
	AUTO_FREE char *cgroup = NULL;
	struct error ignored;

	return cgroup_path(layer->record->sandbox_id, &cgroup, &ignored) < 0 ||
	       access(cgroup, F_OK) == 0 || errno != ENOENT;
}

static uint64_t size_on_disk(const struct layer *layer, const char *file)
{
	struct stat status;

	return fstatat(layer->dir, file, &status, AT_SYMLINK_NOFOLLOW) < 0 ? 0
									   : status.st_blocks * 512;
}

/* An image counts in full while it can grow, and afterwards by what it holds. */
static int count_holdings(const struct member *member, struct holdings *out, struct error *err)
{
	AUTO(layers_found_clear) struct layers_found layers = { 0 };
	AUTO(map_clear) struct map sizes = { 0 };
	const uint64_t *size;

	if (layer_list_members(member->state_dir, member->user.uid, &layers, err) < 0)
		return -1;
	VEC_EACH (layer, &layers) {
		*(uint64_t *)map_add_text(&sizes, layer->record->sandbox_id, sizeof(*size)) =
			may_grow(layer) ? layer->record->disk_limit
					: size_on_disk(layer, LAYER_IMAGE);
		out->bytes += size_on_disk(layer, LAYER_RECORD) +
			      size_on_disk(layer, LAYER_NOTES "/" CHANGES_FILE);
	}
	if (images_in_use(member->user.uid, &sizes, err) < 0)
		return -1;
	MAP_EACH (size, &sizes)
		out->bytes += *size;
	out->count = map_count(&sizes);
	return 0;
}

static int find_allowance(const struct member *member, uint64_t *out, struct error *err)
{
	AUTO_FREE char *layers = xasprintf("%s/" LAYERS, member->state_dir);
	struct statvfs disk;

	if (statvfs(layers, &disk) < 0 && statvfs(member->state_dir, &disk) < 0)
		return fail_errno(err, "cannot find the free space at %s", member->state_dir);
	*out = member->disk_limit && member->disk_limit != QUANTITY_NONE
		       ? member->disk_limit
		       : (uint64_t)disk.f_bavail * disk.f_frsize / FREE_SPACE_DIVISOR;
	return 0;
}

static char *in_mebibytes(uint64_t bytes)
{
	return xasprintf("%juM", (uintmax_t)(bytes / MEBIBYTE));
}

/* `*size` is the policy's, and is set to the layer's. */
static int choose_size(const struct member *member, uint64_t *size, struct error *err)
{
	AUTO_FREE char *wanted = NULL, *left = NULL;
	struct holdings held = { 0 };
	uint64_t allowance, room;

	if (*size == QUANTITY_NONE)
		return fail(err,
			    "without sudo a layer needs a size; take limits.disk out, or give one");
	if (count_holdings(member, &held, err) < 0 || find_allowance(member, &allowance, err) < 0)
		return -1;
	if (held.count >= MEMBER_LAYER_LIMIT)
		return fail(err,
			    "you have %d layers, which is the limit without sudo; `bailiff ps "
			    "--layers` "
			    "lists those that you can apply or discard",
			    MEMBER_LAYER_LIMIT);
	/* One more share, for what a layer takes beside its image. */
	if (!*size)
		*size = MAX(MIN(allowance / (DEFAULT_LAYERS + 1), DEFAULT_DISK_LIMIT) / MEBIBYTE,
			    1) *
			MEBIBYTE;
	room = allowance - MIN(allowance, held.bytes);
	if (*size <= room || member->disk_limit == QUANTITY_NONE)
		return 0;
	wanted = in_mebibytes(*size);
	left = in_mebibytes(room);
	return fail(err,
		    "this layer would take %s, and without sudo you have %s left for layers; lower "
		    "limits.disk, or apply or discard one of `bailiff ps --layers`; see "
		    "member_disk_limit in bailiff(8)",
		    wanted, left);
}

static int take_places(const struct member *member, const Bailiff__LaunchRequest *launch,
		       const struct policy *policy, struct workspace *out, struct error *err)
{
	if (vet_path(launch->layer_directory, &out->directory, err) < 0 ||
	    layer_check_directory(policy, out->directory, member->state_dir, err) < 0)
		return -1;
	if (launch->n_repositories > GIT_DIR_LIMIT)
		return fail(err, "without sudo a layer may lie in at most %d repositories",
			    GIT_DIR_LIMIT);
	for (size_t i = 0; i < launch->n_repositories; i++) {
		char *path;

		if (vet_path(launch->repositories[i], &path, err) < 0)
			return -1;
		VEC_PUSH(&out->git_dirs, path);
	}
	return 0;
}

/*
 * By its limits, the member could have mkfs leave a core file of root's in any directory. The
 * workload is to inherit those limits, so they are put back.
 */
static int create_without_cores(struct workspace *workspace, struct layer_request request,
				struct error *err)
{
	struct rlimit cores;
	int result;

	if (getrlimit(RLIMIT_CORE, &cores) < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, cores.rlim_max }) < 0)
		return fail_errno(err, "cannot turn core files off");
	result = workspace_create(workspace, request, err);
	setrlimit(RLIMIT_CORE, &cores);
	return result;
}

int member_layer_create(const struct member *member, const Bailiff__LaunchRequest *launch,
			struct layer_request request, struct workspace *out, struct error *err)
{
	struct policy sized = *request.policy;

	request.policy = &sized;
	if (take_places(member, launch, &sized, out, err) < 0 ||
	    choose_size(member, &sized.limits.disk_bytes, err) < 0)
		return -1;
	return create_without_cores(out, request, err);
}

static int renew_groups(struct layer *layer, const struct user *user, struct error *err)
{
	Bailiff__Layer *record = layer->record;
	size_t size = user->groups.count * sizeof(*record->groups);

	if (record->gid == user->gid && record->n_groups == user->groups.count &&
	    (!size || memcmp(record->groups, user->groups.items, size) == 0))
		return 0;
	record->gid = user->gid;
	free(TAKE_AS(record->groups, xmemdup(user->groups.items, size)));
	record->n_groups = user->groups.count;
	return layer_save(layer, err);
}

int member_layer_open(const struct member *member, const char *name, struct layer *out,
		      struct error *err)
{
	AUTO_FREE char *full = sandbox_name_of_member(name, member->user.uid);
	AUTO(layer_close) struct layer layer = LAYER_INIT;

	if (member_suffix(full) && !sandbox_is_members(full, member->user.uid))
		return layer_fail_missing(full, err);
	if (layer_open(member->state_dir, full, &layer, err) < 0)
		return -1;
	if (!sandbox_is_members(layer.record->sandbox, member->user.uid) ||
	    layer.record->uid != member->user.uid)
		return layer_fail_missing(full, err);
	if (renew_groups(&layer, &member->user, err) < 0)
		return -1;
	*out = TAKE_AS(layer, LAYER_INIT);
	return 0;
}

int member_layer_check_reload(const struct member *member, const char *sandbox_id,
			      struct error *err)
{
	AUTO(layer_close) struct layer layer = LAYER_INIT;

	if (layer_open(member->state_dir, sandbox_id, &layer, err) < 0)
		return err->code == ESRCH ? 0 : -1;
	return bailiff__layer__get_packed_size(layer.record) > RECORD_BYTES
		       ? fail(err, "the sandbox's layer has noted all the policies that it may "
				   "without sudo; start another sandbox")
		       : 0;
}

int member_layers_list(const struct member *member, Bailiff__Response *response, struct error *err)
{
	AUTO(layers_found_clear) struct layers_found layers = { 0 };

	if (layer_list_members(member->state_dir, member->user.uid, &layers, err) < 0)
		return -1;
	response->layers = xcalloc(layers.count + 1, sizeof(*response->layers));
	VEC_EACH (layer, &layers) {
		ProtobufCBinaryData *packed = &response->layers[response->n_layers++];
		Bailiff__Layer shown = *layer->record;

		shown.n_policies = 0;
		/* Zero would stand for a size that has yet to be measured. */
		shown.bytes = MAX(size_on_disk(layer, LAYER_IMAGE), 1);
		packed->data = xcalloc(bailiff__layer__get_packed_size(&shown), 1);
		packed->len = bailiff__layer__pack(&shown, packed->data);
	}
	return 0;
}
