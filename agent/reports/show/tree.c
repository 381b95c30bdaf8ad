#include "reports/show/tree.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/text.h"
#include "policy/policy.h"
#include "reports/show/values.h"

/* How many of a denial's ancestors are worth a line before other denials are. */
#define ANCESTORS 3
/* Each action and rule gets this many denials, one at a time, before any gets more. */
#define ROUNDS 3
#define INDENT_LIMIT 12
#define NOWHERE SIZE_MAX

struct node {
	const json_t *json;
	size_t parent; /* its place, or NOWHERE */
	size_t indent; /* how many of its ancestors are chosen */
	bool chosen;
};

/* One denial under one process. */
struct site {
	size_t node, denial; /* `node` is NOWHERE for operations of no listed process */
	uint64_t count;
	unsigned rank;  /* lowest first */
	unsigned round; /* how many earlier denials have its action and rule, up to ROUNDS */
	bool mixed_pids, chosen;
};

struct choice {
	const struct shown *shown;
	VEC(struct node) nodes;
	VEC(struct site) sites; /* in the order of the nodes */
	bool *met, *explained;  /* for each denial */
	struct map kinds;       /* from action and rule to the next round */
	size_t room;
	bool has_heading; /* for the denials of no process */
};

static void choice_clear(struct choice *choice)
{
	free(choice->nodes.items);
	free(choice->sites.items);
	map_clear(&choice->kinds);
	free(choice->met);
	free(choice->explained);
}

enum rank {
	RANK_TRIP,
	RANK_FORBIDDEN, /* by a rule that names it, or by a built-in one */
	RANK_NETWORK,
	RANK_OTHER,
	RANK_REPEAT,
};

static enum rank rank_of(const struct summary *summary, const struct denial *denial)
{
	const json_t *trip;
	size_t index;

	json_array_foreach (summary->trips, index, trip)
		if (is(denial->target, get_text(trip, "target")))
			return RANK_TRIP;
	if (!is(denial->rule, reason_name(RULE_DEFAULT)))
		return RANK_FORBIDDEN;
	return is(denial->type, "net") || is(denial->type, "dns") || is(denial->type, "http")
		       ? RANK_NETWORK
		       : RANK_OTHER;
}

static void add_site(struct choice *choice, struct site site)
{
	const struct summary *summary = &choice->shown->summary;
	const struct denial *denial = &summary->denials.items[site.denial];
	AUTO_FREE char *kind = xasprintf("%s %s", denial->action, denial->rule);
	unsigned *round = map_add_text(&choice->kinds, kind, sizeof(*round));

	site.rank =
		TAKE_AS(choice->met[site.denial], true) ? RANK_REPEAT : rank_of(summary, denial);
	if (site.rank != RANK_REPEAT && site.rank != RANK_TRIP)
		site.round = *round < ROUNDS ? (*round)++ : ROUNDS;
	VEC_PUSH(&choice->sites, site);
}

static void gather(struct choice *choice)
{
	const struct denials *denials = &choice->shown->summary.denials;
	AUTO_FREE uint64_t *placed = xcalloc(denials->count + 1, sizeof(*placed));
	const json_t *process, *link;
	size_t place, index;

	json_array_foreach (json_object_get(choice->shown->json, "processes"), place, process) {
		size_t parent = place - 1;

		while (parent != NOWHERE && get_number(choice->nodes.items[parent].json, "id") !=
						    get_number(process, "parent"))
			parent = choice->nodes.items[parent].parent;
		VEC_PUSH(&choice->nodes, (struct node){ .json = process, .parent = parent });
		json_array_foreach (json_object_get(process, "denials"), index, link) {
			add_site(choice, (struct site){ place, get_number(link, "denial"),
							get_number(link, "count"),
							.mixed_pids = json_object_get(
								link, "mixed_pids") });
			placed[get_number(link, "denial")] += get_number(link, "count");
		}
	}
	for (place = 0; place < denials->count; place++)
		if (placed[place] < denials->items[place].count)
			add_site(choice, (struct site){ .node = NOWHERE,
							.denial = place,
							.count = denials->items[place].count -
								 placed[place] });
}

/* Chooses a node and its nearest ancestors if `apply` is set, and returns how many that adds. */
static size_t choose_branch(struct choice *choice, size_t place, size_t ancestors, bool apply)
{
	size_t added = 0;

	for (; place != NOWHERE && added <= ancestors && !choice->nodes.items[place].chosen;
	     place = choice->nodes.items[place].parent) {
		choice->nodes.items[place].chosen = apply;
		added++;
	}
	return added;
}

static void choose_site(struct choice *choice, struct site *site, size_t ancestors)
{
	bool heads = site->node == NOWHERE && !choice->has_heading;
	size_t cost = (site->rank == RANK_REPEAT ? 1 : 2) + heads +
		      choose_branch(choice, site->node, ancestors, false);

	if (site->chosen || cost > choice->room ||
	    (site->rank == RANK_REPEAT && !choice->met[site->denial]))
		return;
	choose_branch(choice, site->node, ancestors, true);
	choice->room -= cost;
	choice->has_heading |= heads;
	site->chosen = choice->met[site->denial] = true;
}

static void choose_sites(struct choice *choice, unsigned round, enum rank rank)
{
	VEC_EACH (site, &choice->sites)
		if (site->round == round && site->rank == rank) {
			choose_site(choice, site, ANCESTORS);
			choose_site(choice, site, 0);
		}
}

static void choose_node(struct choice *choice, struct node *node)
{
	if (choice->room && !TAKE_AS(node->chosen, true))
		choice->room--;
}

static void choose_nodes_at(struct choice *choice, uint64_t depth)
{
	VEC_EACH (node, &choice->nodes)
		if (get_number(node->json, "depth") == depth)
			choose_node(choice, node);
}

static const char *program_of(const struct node *node)
{
	return get_text(node->json, json_object_get(node->json, "script") ? "script" : "exe");
}

/* One process for each program that has none yet, and the system's own programs last. */
static void choose_programs(struct choice *choice)
{
	AUTO(map_clear) struct map programs = { 0 };

	VEC_EACH (node, &choice->nodes)
		if (node->chosen)
			map_add_text(&programs, program_of(node), 1);
	for (int system = 0; system < 2; system++)
		VEC_EACH (node, &choice->nodes)
			if (system == starts_with(program_of(node), "/usr/") &&
			    !map_find_text(&programs, program_of(node))) {
				map_add_text(&programs, program_of(node), 1);
				choose_node(choice, node);
			}
}

/* Denials by round and rank; the commands; each program; who else drew those denials; the rest. */
static void choose(struct choice *choice)
{
	memset(choice->met, 0, choice->shown->summary.denials.count * sizeof(bool));
	for (unsigned round = 0; round <= ROUNDS; round++) {
		if (round == ROUNDS) {
			choose_nodes_at(choice, 0);
			choose_programs(choice);
		}
		for (enum rank rank = 0; rank < RANK_REPEAT; rank++)
			choose_sites(choice, round, rank);
	}
	choose_sites(choice, 0, RANK_REPEAT);
	for (uint64_t depth = 1; depth < INDENT_LIMIT; depth++)
		choose_nodes_at(choice, depth);
	VEC_EACH (node, &choice->nodes)
		choose_node(choice, node);
}

/* A workload chooses its first argument, so this gives the program that really ran. */
static char *describe_process(const json_t *process)
{
	AUTO_FREE char *exe = escaped_value(process, "exe"), *tool = escaped_value(process, "tool");
	AUTO_FREE char *args = escaped_words(process, "args", 1);
	AUTO_FREE char *times = times_text(get_number(process, "count"));
	const char *kind = get_text(process, "kind"), *name = exe;
	char *text = NULL;

	if (is(kind, "unseen"))
		return xstrdup("(known only as a parent)");
	if (starts_with(exe, "/usr/bin/") && !strchr(exe + strlen("/usr/bin/"), '/'))
		name += strlen("/usr/bin/");
	text_append(&text, "%s%s%s%s%s", name, *args ? " " : "", args,
		    json_object_get(process, "args_truncated") ? "..." : "", times);
	if (is(kind, "fork"))
		text_append(&text, " (no exec)");
	if (json_object_get(process, "orphan"))
		text_append(&text, " (outlived its parent)");
	if (*tool)
		text_append(&text, " (tool %s)", tool);
	return text;
}

static void print_site(const struct choice *choice, const struct site *site, int indent,
		       struct printer *printer)
{
	const struct denial *denial = &choice->shown->summary.denials.items[site->denial];
	AUTO_FREE char *target = denial_describe_target(denial), *times = times_text(site->count);
	AUTO_FREE char *action = text_inert(denial->action);
	AUTO_FREE char *remedy = denial_describe_remedy(denial), *rule = text_inert(denial->rule);
	AUTO_FREE char *line = xasprintf("%*s  %s", indent, "", remedy);

	print_line(printer, STYLE_ALARM, "%*s! %s %s %s%s%s", indent, "",
		   denial->enforced ? "denied" : "would deny", action, target, times,
		   site->mixed_pids ? ", with other processes" : "");
	if (TAKE_AS(choice->explained[site->denial], true))
		return;
	/* A shortened rule could be pasted, and allow something else. */
	if (line_fits(printer, line) || !starts_with(remedy, "allow")) {
		print_line(printer, STYLE_FAINT, "%s", line);
	} else {
		print_line(printer, STYLE_FAINT, "%*s  denied by %s", indent, "", rule);
		printer->cut = true;
	}
}

static void print_node(struct choice *choice, struct node *node, struct printer *printer)
{
	const struct node *parent =
		node->parent == NOWHERE ? NULL : choice->nodes.items + node->parent;
	AUTO_FREE char *text = node->chosen ? describe_process(node->json) : NULL;

	node->indent = parent ? MIN(parent->indent + parent->chosen, INDENT_LIMIT) : 0;
	if (text)
		print_line(printer, STYLE_PLAIN, "%*s%s%" PRIu64 " %s", 2 + 2 * (int)node->indent,
			   "", parent && !parent->chosen ? "... " : "",
			   get_number(node->json, "pid"), text);
}

struct tree_left_out tree_print(const struct shown *shown, size_t lines, struct printer *printer)
{
	size_t denials = shown->summary.denials.count + 1, next = 0;
	AUTO(choice_clear)
	struct choice choice = { .shown = shown,
				 .met = xcalloc(denials, sizeof(bool)),
				 .explained = xcalloc(denials, sizeof(bool)),
				 .room = lines };
	struct tree_left_out left_out = { 0 };

	gather(&choice);
	choose(&choice);
	for (size_t place = 0; place < choice.nodes.count; place++) {
		struct node *node = &choice.nodes.items[place];

		print_node(&choice, node, printer);
		left_out.processes += node->chosen ? 0 : get_number(node->json, "count");
		for (; next < choice.sites.count && choice.sites.items[next].node == place; next++)
			if (choice.sites.items[next].chosen)
				print_site(&choice, &choice.sites.items[next],
					   4 + 2 * (int)node->indent, printer);
	}
	if (choice.has_heading)
		print_line(printer, STYLE_PLAIN, "  (other or unknown processes)");
	for (; next < choice.sites.count; next++)
		if (choice.sites.items[next].chosen)
			print_site(&choice, &choice.sites.items[next], 4, printer);
	VEC_EACH (site, &choice.sites)
		if (!site->chosen) {
			enum action action =
				denial_action(&shown->summary.denials.items[site->denial]);

			left_out.denials += site->count;
			left_out.actions |= action <= ACTION_REQUEST ? 1ull << action : 0;
		}
	return left_out;
}
