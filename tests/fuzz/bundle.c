/*
 * The input is a bundle's records, of the sandboxes "a" and "b". Whoever has a key can sign any
 * records at all, so the documents are derived from whatever was read, proven or not.
 */
#include <assert.h>
#include <string.h>

#include "base/file.h"
#include "evidence/bundle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void derive(const char *dir)
{
	static const char manifest[] =
		"{\"version\": 1, \"bailiff\": \"0\", \"created\": \"2026-01-01T00:00:00Z\", "
		"\"selection\": \"\", \"pins\": {}, \"sandboxes\": {\"a\": \"whole\", \"b\": \"no "
		"end\"}}";
	AUTO(bundle_clear)
	struct bundle bundle = { .checkpoint = { "test", 1000, .note = xstrdup("a note\n") },
				 .output = { .dir = -1, .sums = NO_SUMS } };
	struct subject_matter matter = { &bundle.assessment, &bundle.checkpoint, &bundle.signer };
	struct error err;
	int result = manifest_parse(manifest, strlen(manifest), &bundle.manifest, &err);

	assert(result == 0);
	result = bundle_derive(dir, &(struct kept_checkpoints){ 0 }, &bundle, &err);
	assert(result < 0);
	assessment_finish(&bundle.assessment);
	oscal_write(&matter, &bundle.output);
	report_write(&matter, &bundle.output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char dir[] = "/dev/shm/bailiff-fuzz-XXXXXX";
	AUTO_FREE char *log = mkdtemp(dir) ? xasprintf("%s/log", dir) : NULL;
	AUTO_FREE char *path = xasprintf("%s/" RECORDS_FILE, dir);
	struct error err;
	FILE *out = log && make_dirs(log, 0700, &err) == 0 ? fopen(path, "w") : NULL;

	if (!out || fwrite(data, 1, size, out) != size || fclose(out) != 0)
		abort();
	derive(dir);
	unlink(path);
	rmdir(log);
	rmdir(dir);
	return 0;
}
