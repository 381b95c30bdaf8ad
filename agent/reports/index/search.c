#include "reports/index/search.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "reports/index/row.h"

#define USUAL_PAGE 50
#define USUAL_FINDINGS 20
#define LABEL_LIMIT 16

const char *const trait_names[] = { "program", "host", "denial", NULL };

void search_clear(struct search *search)
{
	free(search->labels.items);
	free(search->labelled.bits);
	free(search->having.bits);
}

bool search_descends(const struct search *search)
{
	return search->direction ? search->direction == ORDER_DESCENDING
				 : search->order->descending;
}

/* Returns the word's place among the choices, or -1. */
static int choose(const char *word, const char *const *choices, struct error *err)
{
	AUTO_FREE char *all = NULL;
	size_t size;
	FILE *out;

	for (int i = 0; choices[i]; i++)
		if (is(word, choices[i]))
			return i;
	out = open_memstream(&all, &size);
	for (int i = 0; choices[i]; i++)
		fprintf(out, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
	fclose(out);
	return fail(err, "unknown value \"%.100s\"; use %s", word, all);
}

static int choose_several(const char *list, const char *const *choices, unsigned *bits,
			  struct error *err)
{
	AUTO_FREE char *copy = xstrdup(list);

	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		int place = choose(word, choices, err);

		if (place < 0)
			return -1;
		*bits |= 1u << place;
	}
	return 0;
}

static int set_flag(bool *flag, const char *value, struct error *err)
{
	int place = choose(value, (const char *[]){ "1", "true", "0", "false", NULL }, err);

	*flag = place < 2;
	return place < 0 ? -1 : 0;
}

static int set_number(uint64_t *number, const char *value, uint64_t most, struct error *err)
{
	*number = strtoull(value, NULL, 10);
	if (!*value || value[strspn(value, "0123456789")] || *number > most)
		return fail(err, "\"%.100s\" is not a number from 0 to %" PRIu64, value, most);
	return 0;
}

static int set_order(const struct search_form *form, struct search *search, const char *value,
		     struct error *err)
{
	const char *names[16] = { 0 };
	int place;

	for (size_t i = 0; form->orders[i].name; i++)
		names[i] = form->orders[i].name;
	place = choose(value, names, err);
	search->order = form->orders + MAX(place, 0);
	return place < 0 ? -1 : 0;
}

static int add_label(struct search *search, const char *label, struct error *err)
{
	if (!*label || *label == '=')
		return fail(err, "\"%.100s\" has no name", label);
	if (search->labels.count == LABEL_LIMIT)
		return fail(err, "a search takes at most %d labels", LABEL_LIMIT);
	VEC_PUSH(&search->labels, label);
	return 0;
}

int search_set(const struct search_form *form, struct search *search, const char *key,
	       const char *value, struct error *err)
{
	const char **text = is(key, "q")                      ? &search->text
			    : is(key, "target")               ? &search->target
			    : is(key, "host")                 ? &search->host
			    : is(key, "policy")               ? &search->policy
			    : is(key, "by") && form->takes_by ? &search->by
							      : NULL;
	int result;

	if (text)
		return TAKE_AS(*text, value) ? fail(err, "it is given twice, and takes one value")
					     : 0;
	if (is(key, "label"))
		return add_label(search, value, err);
	if (is(key, "outcome"))
		return choose_several(value, run_outcomes, &search->outcomes, err);
	if (is(key, "kind") && form->takes_findings)
		return choose_several(value, trait_names, &search->kinds, err);
	if (is(key, "denied") || is(key, "incomplete"))
		return set_flag(*key == 'd' ? &search->denied : &search->incomplete, value, err);
	if (is(key, "since") || is(key, "until"))
		return time_parse(value, time_now_ns(),
				  *key == 's' ? &search->since : &search->until, err);
	if (is(key, "findings") && form->takes_findings)
		return set_number(&search->findings, value, FINDINGS_LIMIT, err);
	if (is(key, "offset"))
		return set_number(&search->offset, value, UINT32_MAX, err);
	if (is(key, "limit"))
		return set_number(&search->limit, value, form->unlimited ? UINT32_MAX : PAGE_LIMIT,
				  err);
	if (is(key, "sort"))
		return set_order(form, search, value, err);
	if (!is(key, "order"))
		return fail(err, "there is no such parameter");
	result = choose(value, (const char *[]){ "asc", "desc", NULL }, err);
	search->direction = result ? ORDER_DESCENDING : ORDER_ASCENDING;
	return result < 0 ? -1 : 0;
}

int search_parse(const struct search_form *form, const struct strings *params, struct search *out,
		 struct error *err)
{
	*out = (struct search){ .order = form->orders,
				.until = UINT64_MAX,
				.findings = USUAL_FINDINGS,
				.limit = form->unlimited ? UINT64_MAX : USUAL_PAGE };
	VEC_EACH (param, params) {
		size_t length = strcspn(*param, "=");
		AUTO_FREE char *key = xmemdup(*param, length);
		const char *value = *param + length + ((*param)[length] == '=');

		/* A form sends its empty fields too. */
		if (*value && search_set(form, out, key, value, err) < 0) {
			err->code = EINVAL;
			return add_context(err, "%.100s", key);
		}
	}
	return 0;
}
