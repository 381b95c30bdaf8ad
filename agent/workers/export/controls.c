#include "workers/export/controls.h"

#include <pthread.h>
#include <string.h>

#include "reports/evidence/mapping.h"

/* A decision bears on the controls that a probe of the same operation is evidence for. */
static const struct {
	const char *type, *action; /* NULL for the rest */
	enum fact fact;
} kinds[] = {
	{ "file", "read", FACT_PROBE_READ },
	{ "file", "list", FACT_PROBE_READ },
	{ "file", "watch", FACT_PROBE_READ },
	{ "file", NULL, FACT_PROBE_WRITE },
	{ "exec", NULL, FACT_PROBE_EXEC },
	{ "net", NULL, FACT_PROBE_NET },
	{ "dns", NULL, FACT_PROBE_NET },
	{ "process", "ptrace", FACT_PROBE_PTRACE },
	{ "process", "use", FACT_PROBE_PRIVILEGE },
	{ "process", "capability", FACT_PROBE_PRIVILEGE },
	{ "process", NULL, FACT_PROBE_SIGNAL },
	{ NULL, NULL, FACT_DECISIONS },
};

static json_t *lists[COUNT(kinds)];

static json_t *list_controls(const struct mapping *mapping, fact_set facts)
{
	json_t *frameworks = json_object();

	for (size_t i = 0; i < mapping->count; i++) {
		const struct control *control = &mapping->controls[i];

		if (!(control->needs & facts))
			continue;
		if (!json_object_get(frameworks, control->framework))
			json_object_set_new(frameworks, control->framework, json_array());
		json_array_append_new(json_object_get(frameworks, control->framework),
				      json_string(control->label));
	}
	return frameworks;
}

static void make_lists(void)
{
	const struct mapping *mapping;
	struct error err;

	if (mapping_get(&mapping, &err) < 0) {
		error_print(&err);
		return;
	}
	for (size_t i = 0; i < COUNT(kinds); i++)
		lists[i] = list_controls(mapping, FACT_BIT(kinds[i].fact) | FACT(DECISIONS));
}

static bool fits(const char *wanted, const char *text)
{
	return !wanted || strcmp(wanted, text) == 0;
}

json_t *controls_of(const Bailiff__Event *event)
{
	static pthread_once_t made = PTHREAD_ONCE_INIT;
	size_t i = 0;

	pthread_once(&made, make_lists);
	while (!fits(kinds[i].type, event->type) || !fits(kinds[i].action, event->action))
		i++;
	return json_incref(lists[i]);
}
