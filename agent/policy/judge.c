/* Runs the kernel's decision code over a compiled table. */
#include <string.h>

#include "bpf/decide.h"
#include "policy/tables.h"

static const union cell *table_cell(void *table, __u32 index)
{
	const struct tables *tables = table;

	return index < tables->count ? &tables->cells[index] : NULL;
}

static __u32 walk(void *table, int sockets, const void *bytes, size_t size)
{
	__u32 state = decide_start(table, sockets);

	for (size_t i = 0; i < size; i++)
		state = decide_step(table, state, ((const __u8 *)bytes)[i]);
	return state;
}

struct ruling tables_judge_path(const struct tables *tables, const char *path, bool directory,
				enum access access)
{
	void *table = (void *)tables;
	size_t length = strlen(path);
	__u32 state;

	if (length > PATH_LIMIT)
		return (struct ruling){ .rule = RULE_PATH_TOO_LONG };
	state = walk(table, 0, path, length);
	if (directory && length && path[length - 1] != '/')
		state = decide_step(table, state, '/');
	return decide_ruling(table, state, access);
}

struct ruling tables_judge_key(const struct tables *tables, const void *key, size_t size)
{
	void *table = (void *)tables;

	if (size > 1 + PATH_LIMIT)
		return (struct ruling){ .rule = RULE_PATH_TOO_LONG };
	return decide_ruling(table, walk(table, 1, key, size), 0);
}

struct ruling tables_judge_endpoint(const struct tables *tables, const struct endpoint *to)
{
	struct endpoint settled = *to;
	__u8 key[ENDPOINT_KEY_SIZE];

	endpoint_settle(&settled);
	return tables_judge_key(tables, key, endpoint_key(&settled, key));
}
