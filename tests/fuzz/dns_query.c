/* What a workload sends the name gate, and all that the gate builds from it. */
#include <assert.h>
#include <string.h>

#include "policy/names.h"
#include "workers/net/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(question_clear) struct question question = { 0 };
	AUTO(question_clear) struct question again = { 0 };
	int code = question_parse(data, size, &question);
	struct message reply, query;
	uint8_t key[NAME_KEY_ROOM];

	free(reply_describe(&question, code));
	if (code == NO_REPLY)
		return 0;
	reply = reply_build(&question, &(struct answer){ .code = code }, question.room);
	assert(reply.size <= question.room && memcmp(reply.bytes, data, 2) == 0);
	free(reply.bytes);
	if (code)
		return 0;
	name_key(question.name, false, key);
	/* The query holds a header, the name, its type and class, and an empty OPT record. */
	query = query_build(&question, 1);
	assert(query.size == LDNS_HEADER_SIZE + ldns_rdf_size(question.asked) + 4 + 11);
	assert(question_parse(query.bytes, query.size, &again) == 0);
	assert(strcmp(again.name, question.name) == 0);
	free(query.bytes);
	return 0;
}
