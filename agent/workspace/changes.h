/*
 * How a layer differs from its real directory, file by file, and how far an `apply` has got.
 * schemas/layer.proto explains the fields that are stored.
 */
#pragma once

#include <sys/stat.h>

#include "base/digest.h"
#include "base/map.h"
#include "layer.pb-c.h"

#define CHANGES_FILE "changes"
/* The largest real file whose digest is noted. */
#define DIGEST_SIZE_LIMIT (1u << 20)

struct stamp {
	mode_t mode;
	uint64_t inode, size, modified, changed;
	uint64_t born; /* or 0; it is not stored */
};

struct file_change {
	const char *path;
	struct stamp before, source;
	uint8_t before_sha256[SHA256_SIZE];
	bool has_digest;
	mode_t mode;
	uint64_t size;
	char *from;
	bool conflict, forbidden;

	/* These are not stored. conflicts_find() sets the first three. */
	struct stamp now;
	bool made_already; /* the real file is as the layer has it */
	bool clashes;      /* both sides have changed it, while the sandbox ran or since */
	bool chosen;
	bool secret;         /* showing it would read a real file that the policy denies */
	const char *autorun; /* the kind of file, if other software runs it unasked */
	bool named;          /* `apply` was given this very path */
	bool history_named;  /* it was given the git directory that holds this */
	bool held;           /* it stays in the layer: see hold_back.h */
};

struct step {
	Bailiff__Step__Kind kind;
	char *path;
	struct stamp before, after;
};

struct change_list {
	struct map changes; /* by path; a directory comes before what is in it */
	char *stage;
	uint64_t top_inode;
	VEC(struct step) steps;
};

struct file_change *change_add(struct change_list *list, const char *path) NEVER_NULL;
struct file_change *change_find(const struct change_list *list, const char *path);
void change_remove(struct change_list *list, struct file_change *change);
void change_list_forget_steps(struct change_list *list);
void change_list_clear(struct change_list *list);

/* `notes` is the layer's directory of that name. The code is ENOENT if there is no list yet. */
int change_list_load(int notes, struct change_list *out, struct error *err);
int change_list_take(const Bailiff__Changes *stored, struct change_list *out, struct error *err);
int change_list_store(int notes, const struct change_list *list, struct error *err);

/* Gives a mode of 0 if nothing is at the path, or if a link is on the way there. */
int stamp_take(int top, const char *path, struct stamp *out, struct error *err);
/* Whether two stamps are of one file with the same contents. A rename does not count. */
bool stamp_is_same(const struct stamp *one, const struct stamp *other);
/* The part of a mode that is carried over: the type and the permissions, with no set-id bit. */
mode_t mode_carried(mode_t mode);

static inline bool mode_has_contents(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

/* Sockets and devices are never carried over. */
static inline bool mode_is_left_out(mode_t mode)
{
	return mode && !mode_has_contents(mode) && !S_ISDIR(mode) && !S_ISFIFO(mode);
}
