#include "reports/console/parameters.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <string.h>

/* It would cut the text short, and so ask something else. */
static int refuse_nul(const char *text, struct error *err)
{
	return strstr(text, "%00") ? fail(err, "an address cannot have %%00 in it") : 0;
}

int parameters_parse(const char *query, struct strings *out, struct error *err)
{
	struct evkeyvalq pairs;

	if (!query)
		return 0;
	if (refuse_nul(query, err) < 0)
		return -1;
	if (evhttp_parse_query_str(query, &pairs) < 0)
		return fail(err, "write the parameters as KEY=VALUE&KEY=VALUE");
	for (const struct evkeyval *pair = pairs.tqh_first; pair; pair = pair->next.tqe_next)
		VEC_PUSH(out, xasprintf("%s=%s", pair->key, pair->value));
	evhttp_clear_headers(&pairs);
	return 0;
}

int path_parse(const char *path, struct strings *out, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(path);

	if (refuse_nul(path, err) < 0)
		return -1;
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		AUTO_FREE char *decoded = evhttp_uridecode(name, 0, NULL);

		if (!decoded)
			abort();
		strings_add(out, decoded);
	}
	return 0;
}
