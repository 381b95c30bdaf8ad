#include "workspace/patch_file.h"

#include <errno.h>
#include <git2.h>
#include <stdarg.h>

#include "base/text.h"
#include "workspace/tree.h"

/* As far as git looks for a NUL, which makes a file binary. */
#define TEXT_TEST_SIZE 8000

DEFINE_AUTO(git_patch, git_patch_free)

/* One side of a file. With no bytes, it does not exist. */
struct version {
	char *bytes;
	size_t size;
	unsigned mode; /* as git has it */
};

static void version_clear(struct version *version)
{
	free(version->bytes);
}

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

char *patch_quote(const char *prefix, const char *path)
{
	AUTO_FREE char *escaped = xcalloc(strlen(path) + 1, 4);
	char *end = escaped;

	for (const char *at = path; *at; at++)
		end += sprintf(end, is_plain(*at) ? "%c" : "\\%03o", (uint8_t)*at);
	return xasprintf(is(escaped, path) && !strchr(path, ' ') ? "%s%s" : "\"%s%s\"", prefix,
			 escaped);
}

static void put_inert(const char *text, size_t size, FILE *out)
{
	for (const char *end = text + size; text < end;) {
		uint32_t character = 0;
		size_t length = utf8_decode(text, end - text, &character);

		if (length && (character == '\t' || !character_is_active(character))) {
			fwrite(text, 1, length, out);
			text += length;
		} else {
			fprintf(out, "\\x%02x", (uint8_t)*text++);
		}
	}
}

/* Prints whole lines, each after `lead`. It ends the last one if the text does not. */
static void put(const struct patch_output *output, const char *lead, const char *text, size_t size)
{
	for (const char *end = text + size; output->out && text < end; text++) {
		const char *newline = memchr(text, '\n', end - text);
		size_t length = (newline ? newline : end) - text;

		fprintf(output->out, "%s%s", output->comment ? "# " : "", lead);
		if (output->inert || output->comment)
			put_inert(text, length, output->out);
		else
			fwrite(text, 1, length, output->out);
		fputc('\n', output->out);
		text += length;
	}
}

static PRINTF(2) void put_line(const struct patch_output *output, const char *format, ...)
{
	AUTO_FREE char *line = NULL;
	va_list values;

	va_start(values, format);
	if (vasprintf(&line, format, values) < 0)
		abort(); /* out of memory */
	va_end(values);
	put(output, "", line, strlen(line));
}

static int on_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
		   const git_diff_line *line, void *context)
{
	struct patch_output *output = context;

	(void)delta, (void)hunk;
	output->counts.added += line->origin == GIT_DIFF_LINE_ADDITION;
	output->counts.deleted += line->origin == GIT_DIFF_LINE_DELETION;
	switch (line->origin) {
	case GIT_DIFF_LINE_FILE_HDR:
		break;
	case GIT_DIFF_LINE_HUNK_HDR:
	case GIT_DIFF_LINE_BINARY:
		put(output, "", line->content, line->content_len);
		break;
	case GIT_DIFF_LINE_CONTEXT:
	case GIT_DIFF_LINE_ADDITION:
	case GIT_DIFF_LINE_DELETION:
		put(output, (char[]){ line->origin, 0 }, line->content, line->content_len);
		break;
	default:
		put_line(output, "\\ No newline at end of file");
	}
	return 0;
}

static bool is_binary(const struct version *version)
{
	return version->bytes &&
	       memchr(version->bytes, 0,
		      version->size < TEXT_TEST_SIZE ? version->size : TEXT_TEST_SIZE);
}

/* git applies binary data only between two versions that it knows by their whole ids. */
static int put_ids(const struct version *old, const struct version *new,
		   const struct patch_output *output)
{
	char texts[2][GIT_OID_HEXSZ + 1];
	git_oid ids[2] = { 0 };

	if ((old->bytes && git_odb_hash(&ids[0], old->bytes, old->size, GIT_OBJECT_BLOB) < 0) ||
	    (new->bytes &&git_odb_hash(&ids[1], new->bytes, new->size, GIT_OBJECT_BLOB) < 0))
		return -1;
	put_line(output, "index %s..%s", git_oid_tostr(texts[0], sizeof(texts[0]), &ids[0]),
		 git_oid_tostr(texts[1], sizeof(texts[1]), &ids[1]));
	return 0;
}

/* libgit2 knows no mode of bytes in memory, so the header is made here. */
static int put_versions(const char *path, const struct version *old, const struct version *new,
			struct patch_output *output)
{
	AUTO_FREE char *old_name = patch_quote("a/", path), *new_name = patch_quote("b/", path);
	AUTO(git_patch_free_auto) git_patch *patch = NULL;
	git_diff_options options = { GIT_DIFF_OPTIONS_VERSION, .context_lines = 3 };
	bool binary = is_binary(old) || is_binary(new);

	put_line(output, "diff --git %s %s", old_name, new_name);
	if (!old->bytes || !new->bytes)
		put_line(output, "%s file mode %06o", old->bytes ? "deleted" : "new",
			 old->mode | new->mode);
	else if (old->mode != new->mode)
		put_line(output, "old mode %06o\nnew mode %06o", old->mode, new->mode);
	if (old->size == new->size && (!old->size || (old->bytes && new->bytes &&
						      !memcmp(old->bytes, new->bytes, old->size))))
		return 0;
	output->counts.binary |= binary;
	if (binary && (output->comment || !output->out)) {
		put_line(output, "Binary data, of %zu bytes before and %zu after", old->size,
			 new->size);
		return 0;
	}
	if (binary && put_ids(old, new, output) < 0)
		return -1;
	if (!binary)
		put_line(output, "--- %s\n+++ %s", old->bytes ? old_name : "/dev/null",
			 new->bytes ? new_name : "/dev/null");
	options.flags = binary ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY : GIT_DIFF_FORCE_TEXT;
	if (git_patch_from_buffers(&patch, old->bytes, old->size, "file", new->bytes, new->size,
				   "file", &options) < 0)
		return -1;
	return git_patch_print(patch, on_line, output);
}

/* Reads a regular file or a link, and closes `opened`. */
static int read_version(int opened, mode_t mode, const char *path, struct version *out,
			struct error *err)
{
	AUTO_CLOSE int fd = opened;

	if (fd < 0)
		return fail_errno(err, "cannot open %.600s", path);
	out->mode = S_ISLNK(mode)    ? GIT_FILEMODE_LINK
		    : mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE
				     : GIT_FILEMODE_BLOB;
	if (!S_ISLNK(mode))
		return lseek(fd, 0, SEEK_SET) < 0
			       ? fail_errno(err, "cannot read %.600s", path)
			       : read_all(fd, path, PATCH_FILE_LIMIT, &out->bytes, &out->size, err);
	out->bytes = tree_link_text(fd);
	if (!out->bytes)
		return fail_errno(err, "cannot read %.600s", path);
	out->size = strlen(out->bytes);
	return 0;
}

int patch_file(const struct sides *sides, const struct file_change *change,
	       struct patch_output *output, struct error *err)
{
	AUTO(version_clear) struct version old = { 0 }, new = { 0 }, none = { 0 };
	const char *path = change->path;
	bool retyped;

	if ((mode_has_contents(change->now.mode) &&
	     read_version(tree_open_contents(sides->real, path), change->now.mode, path, &old,
			  err) < 0) ||
	    (mode_has_contents(change->mode) &&
	     read_version(sides_open_new(sides, change), change->mode, path, &new, err) < 0))
		return -1;
	/* git takes no header that has nothing to say. */
	if (old.mode == new.mode && old.size == new.size &&
	    (!old.bytes || !new.bytes || memcmp(old.bytes, new.bytes, old.size) == 0))
		return 0;
	retyped = old.bytes && new.bytes &&S_ISLNK(old.mode) != S_ISLNK(new.mode);
	if ((retyped && put_versions(path, &old, &none, output) < 0) ||
	    put_versions(path, retyped ? &none : &old, &new, output) < 0)
		return fail(err, "cannot compare %.600s: %s", path,
			    git_error_last() ? git_error_last()->message : "no reason given");
	return 0;
}

void patch_rename(const struct file_change *change, struct patch_output *output)
{
	AUTO_FREE char *old_name = patch_quote("a/", change->from);
	AUTO_FREE char *new_name = patch_quote("b/", change->path);
	AUTO_FREE char *from = patch_quote("", change->from), *to = patch_quote("", change->path);

	put_line(output, "diff --git %s %s\nsimilarity index 100%%\nrename from %s\nrename to %s",
		 old_name, new_name, from, to);
}
