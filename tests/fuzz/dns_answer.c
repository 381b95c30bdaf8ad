/* What a resolver sends the name gate, taken as the answer to its own question. */
#include <assert.h>

#include "workers/net/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(question_clear) struct question question = { 0 };
	AUTO(answer_clear) struct answer answer = { 0 };
	AUTO_FREE uint8_t *query = xmemdup(data, size);
	struct message reply;

	if (size < LDNS_HEADER_SIZE)
		return 0;
	memset(query + 2, 0, LDNS_HEADER_SIZE - 2);
	query[5] = 1;
	if (question_parse(query, size < QUERY_SIZE_LIMIT ? size : QUERY_SIZE_LIMIT, &question) ||
	    !question_is_usual(&question) ||
	    !answer_parse(data, size, &question, question.id, &answer))
		return 0;
	VEC_EACH (found, &answer.addresses)
		assert(found->ttl <= TTL_LIMIT);
	reply = reply_build(&question, &answer, question.room);
	assert(reply.size <= question.room);
	free(reply.bytes);
	return 0;
}
