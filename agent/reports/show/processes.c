#include "reports/show/processes.h"

#include <sys/param.h>
#include <sys/queue.h>

#include "base/map.h"
#include "base/text.h"
#include "event/render.h"
#include "reports/show/values.h"

/* Room beyond the limit, so that a process that is still at work is seldom forgotten. */
#define SPARE 4096
#define FAVOURED_LIMIT 500
#define ARGS_BYTES 2048
/* The most entries that one record adds: its own, and its parent's. */
#define MOST_ADDED 2

enum kind {
	KIND_EXEC,
	KIND_FORK,   /* it has records, but none of an exec */
	KIND_UNSEEN, /* it is known only as a parent */
};

struct process {
	uint64_t id, time, command_id;
	uint64_t count;    /* of folded execs */
	uint64_t follows;  /* the entry that had the pid before, or 0 */
	uint64_t left_out; /* descendants that were forgotten */
	uint32_t pid, ppid, uid;
	uint32_t adopter; /* its ppid once its parent had ended, or 0 */
	enum kind kind;
	char *exe, *script, *tool;
	char *args; /* each ends in a NUL */
	size_t arg_count;
	bool args_truncated, kept;

	struct process *parent;
	size_t children;
	TAILQ_ENTRY(process) idle; /* used while it has no child and is not kept */

	struct process *first_child, *next_sibling; /* these three are for processes_finish() */
	json_t *json;
};

struct processes {
	size_t limit, kept, favoured;
	uint64_t last_id, left_out;
	struct map all;    /* from id to process, in order of first sight */
	struct map by_pid; /* to a pointer to the latest entry */
	TAILQ_HEAD(, process) idle;
	bool launched;
	struct map commands; /* from command_id to struct launch */
};

/* A command's own process, and its parent outside the sandbox. */
struct launch {
	uint32_t pid, ppid;
};

struct processes *processes_new(size_t limit)
{
	struct processes *tree = xcalloc(1, sizeof(*tree));

	tree->limit = limit;
	TAILQ_INIT(&tree->idle);
	return tree;
}

static void process_clear(struct process *process)
{
	free(TAKE(process->exe));
	free(TAKE(process->script));
	free(TAKE(process->tool));
	free(TAKE(process->args));
}

void processes_free(struct processes *tree)
{
	struct process *process;

	MAP_EACH (process, &tree->all)
		process_clear(process);
	map_clear(&tree->all);
	map_clear(&tree->by_pid);
	map_clear(&tree->commands);
	free(tree);
}

void processes_set_launched(struct processes *tree)
{
	tree->launched = true;
}

static bool can_go(const struct process *process)
{
	return !process->kept && !process->children;
}

static struct process *with_pid(const struct processes *tree, uint32_t pid)
{
	struct process **latest = map_find(&tree->by_pid, &pid, sizeof(pid));

	return latest ? *latest : NULL;
}

static void release_pid(struct processes *tree, const struct process *process)
{
	struct process **latest = map_find(&tree->by_pid, &process->pid, sizeof(process->pid));

	if (latest && *latest == process)
		map_remove(&tree->by_pid, latest);
}

static void cut_down(struct processes *tree, size_t size)
{
	struct process *process;

	while (map_count(&tree->all) > size && (process = TAILQ_FIRST(&tree->idle))) {
		struct process *parent = process->parent;

		TAILQ_REMOVE(&tree->idle, process, idle);
		tree->left_out += process->count;
		if (parent) {
			parent->left_out += process->count + process->left_out;
			parent->children--;
			if (can_go(parent))
				TAILQ_INSERT_TAIL(&tree->idle, parent, idle);
		}
		release_pid(tree, process);
		process_clear(process);
		map_remove(&tree->all, process);
	}
}

static struct process *add_entry(struct processes *tree, uint32_t pid, const Bailiff__Event *event)
{
	const struct process *before = with_pid(tree, pid);
	uint64_t id = ++tree->last_id;
	struct process *process = map_add(&tree->all, &id, sizeof(id), sizeof(*process));

	*process = (struct process){ .id = id,
				     .time = event->time,
				     .command_id = event->actor->command_id,
				     .count = 1,
				     .follows = before ? before->id : 0,
				     .pid = pid,
				     .kind = KIND_UNSEEN };
	*(struct process **)map_add(&tree->by_pid, &pid, sizeof(pid), sizeof(void *)) = process;
	TAILQ_INSERT_TAIL(&tree->idle, process, idle);
	return process;
}

static void set_parent(struct processes *tree, struct process *child, struct process *parent)
{
	/* Only a reused pid can make a process seem to descend from itself. */
	for (const struct process *above = parent; above && child->children; above = above->parent)
		if (above == child)
			return;
	if (!parent || parent == child)
		return;
	if (can_go(parent))
		TAILQ_REMOVE(&tree->idle, parent, idle);
	parent->children++;
	child->parent = parent;
}

static const struct launch *launch_of(const struct processes *tree, uint64_t command_id)
{
	return map_find(&tree->commands, &command_id, sizeof(command_id));
}

/* If a command's first record is not of an exec, some were lost, and its parent stays unknown. */
static void note_launch(struct processes *tree, const Bailiff__Event *event)
{
	const Bailiff__Actor *actor = event->actor;
	struct launch *launch;

	if (!tree->launched)
		return;
	launch = map_add(&tree->commands, &actor->command_id, sizeof(actor->command_id),
			 sizeof(*launch));
	if (!launch->pid)
		*launch = (struct launch){ actor->pid, event->exec ? actor->ppid : 0 };
	map_move_to_end(&tree->commands, launch);
	if (map_count(&tree->commands) > SPARE)
		map_remove(&tree->commands, map_first(&tree->commands));
}

/* The main command's parent is process 1 of the sandbox, which takes in every orphan. */
static uint32_t first_process(const struct processes *tree)
{
	return launch_of(tree, 0) ? launch_of(tree, 0)->ppid : 0;
}

static bool is_orphan(const struct processes *tree, const Bailiff__Actor *actor)
{
	return actor->ppid && actor->ppid == first_process(tree) &&
	       actor->pid != launch_of(tree, 0)->pid;
}

static void place(struct processes *tree, struct process *process, const struct process *before,
		  const Bailiff__Event *event)
{
	const Bailiff__Actor *actor = event->actor;
	const struct launch *launch = launch_of(tree, actor->command_id);
	struct process *parent = with_pid(tree, actor->ppid);

	process->ppid = actor->ppid;
	process->uid = actor->uid;
	if (before && before->ppid &&
	    (is_orphan(tree, actor) || (before->adopter && before->adopter == actor->ppid))) {
		process->ppid = before->ppid;
		process->adopter = actor->ppid;
		set_parent(tree, process, before->parent);
	} else if (is_orphan(tree, actor)) {
		process->adopter = actor->ppid;
	} else if (actor->ppid && !(launch && launch->ppid == actor->ppid)) {
		if (!parent || parent->command_id != actor->command_id)
			parent = add_entry(tree, actor->ppid, event);
		set_parent(tree, process, parent);
	}
}

static bool runs(const struct process *process, ProtobufCBinaryData exe)
{
	return !exe.len || !*process->exe ||
	       (strlen(process->exe) == exe.len && memcmp(process->exe, exe.data, exe.len) == 0);
}

static bool has_same_parent(const struct process *known, const Bailiff__Actor *actor)
{
	return !actor->ppid || actor->ppid == known->ppid || actor->ppid == known->adopter;
}

/* A sandbox with no main command never shows its process 1, so any stranger may be that. */
static bool was_adopted(const struct processes *tree, const Bailiff__Actor *actor)
{
	return first_process(tree) ? is_orphan(tree, actor) : !with_pid(tree, actor->ppid);
}

bool event_starts_program(const Bailiff__Event *event)
{
	/* A script's record is followed by its interpreter's. */
	return event->exec && event->verdict && event->verdict != BAILIFF__VERDICT__DENIED &&
	       !event->exec->interpreter.len && !is(event->detail, DETAIL_REFUSED_FIRST);
}

static void copy_args(struct process *process, const Bailiff__Exec *exec)
{
	char text[ARGS_BYTES];
	size_t used = 0;

	process->args_truncated = exec->args_truncated;
	for (size_t i = 0; i < exec->n_args; i++) {
		const char *arg = exec->args[i].len ? (const char *)exec->args[i].data : "";
		size_t length;

		if (used == sizeof(text)) {
			process->args_truncated = true;
			break;
		}
		length = strnlen(arg, MIN(exec->args[i].len, sizeof(text) - used - 1));
		process->args_truncated |= length < exec->args[i].len;
		*(char *)mempcpy(text + used, arg, length) = '\0';
		used += length + 1;
		process->arg_count++;
	}
	process->args = xmemdup(text, used);
}

static void describe(struct process *process, const Bailiff__Event *event, bool starts)
{
	/* A would-be denial comes before the exec, and a memfd's target is only its name. */
	bool by_target = starts && (event->verdict != BAILIFF__VERDICT__ALLOWED ||
				    (event->target.len && event->target.data[0] == '/'));

	process_clear(process);
	process->kind = starts ? KIND_EXEC : KIND_FORK;
	process->exe = field_text(by_target ? event->target : event->actor->exe);
	process->tool = xstrdup(event->tool);
	process->uid = event->actor->uid;
	if (!starts)
		return;
	process->count = MAX(event->count, 1);
	process->script = field_text(event->exec->script);
	copy_args(process, event->exec);
}

/* Returns the entry that goes on, or NULL if the record needs a new one. */
static struct process *continue_entry(struct processes *tree, struct process *known,
				      const Bailiff__Event *event, bool starts)
{
	const Bailiff__Actor *actor = event->actor;

	if (known->kind == KIND_UNSEEN) {
		if (!known->ppid)
			place(tree, known, NULL, event);
		if (starts)
			return NULL;
		describe(known, event, false);
	} else if (starts) {
		/* What a shell does between the fork and the exec is on the program's behalf. */
		if (known->kind != KIND_FORK || !can_go(known) || !has_same_parent(known, actor))
			return NULL;
		describe(known, event, true);
	} else if (!runs(known, actor->exe)) {
		return NULL;
	} else if (!has_same_parent(known, actor)) {
		if (!was_adopted(tree, actor))
			return NULL;
		known->adopter = actor->ppid;
	}
	if (can_go(known)) {
		TAILQ_REMOVE(&tree->idle, known, idle);
		TAILQ_INSERT_TAIL(&tree->idle, known, idle);
	}
	return known;
}

uint64_t processes_add(struct processes *tree, const Bailiff__Event *event)
{
	const Bailiff__Actor *actor = event->actor;
	const size_t capacity = tree->limit + SPARE;
	bool starts = event_starts_program(event);
	struct process *known, *process;

	if (!actor || !actor->pid)
		return 0;
	cut_down(tree, capacity - MOST_ADDED);
	note_launch(tree, event);
	known = with_pid(tree, actor->pid);
	if (known && known->command_id != actor->command_id)
		known = NULL;
	if (map_count(&tree->all) > capacity - MOST_ADDED) {
		/* It is full of kept processes and their ancestors. */
		tree->left_out += starts ? event->count : 0;
		if (known && known->kind != KIND_UNSEEN && !starts && runs(known, actor->exe) &&
		    has_same_parent(known, actor))
			return known->id;
		if (known)
			release_pid(tree, known);
		return 0;
	}
	process = known ? continue_entry(tree, known, event, starts) : NULL;
	if (process)
		return process->id;
	process = add_entry(tree, actor->pid, event);
	place(tree, process, known, event);
	describe(process, event, starts);
	return process->id;
}

static bool keep(struct processes *tree, uint64_t id, size_t *used, size_t budget)
{
	struct process *process = map_find(&tree->all, &id, sizeof(id));

	if (!process || process->kept)
		return process;
	if (*used >= budget)
		return false;
	if (can_go(process))
		TAILQ_REMOVE(&tree->idle, process, idle);
	++*used;
	return process->kept = true;
}

bool processes_keep(struct processes *tree, uint64_t id)
{
	return keep(tree, id, &tree->kept, tree->limit + SPARE / 2);
}

void processes_favour(struct processes *tree, uint64_t id)
{
	keep(tree, id, &tree->favoured, FAVOURED_LIMIT);
}

static void put_args(json_t *object, const struct process *process)
{
	AUTO_FREE ProtobufCBinaryData *args = xcalloc(process->arg_count + 1, sizeof(*args));
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	Bailiff__Exec exec = BAILIFF__EXEC__INIT;

	for (const char *at = process->args; exec.n_args < process->arg_count; at += strlen(at) + 1)
		args[exec.n_args++] = field_of(at);
	exec.args = args;
	exec.args_truncated = process->args_truncated;
	exec.script = field_of(process->script);
	event.exec = &exec;
	event_json_add_parts(object, &event);
}

static json_t *process_json(const struct processes *tree, const struct process *process)
{
	static const char *const kinds[] = { "exec", "fork", "unseen" };
	const struct process *parent = process->parent;
	json_t *object = json_object();

	put_number(object, "id", process->id);
	json_object_set_new(object, "parent",
			    parent ? json_integer((json_int_t)parent->id) : json_null());
	put_number(object, "depth", parent ? get_number(parent->json, "depth") + 1 : 0);
	put_text(object, "kind", kinds[process->kind]);
	put_time(object, "time", process->time);
	put_number(object, "pid", process->pid);
	if (process->kind != KIND_UNSEEN || process->ppid) {
		put_number(object, "ppid", process->ppid);
		put_number(object, "uid", process->uid);
	}
	put_text(object, "exe", process->exe);
	if (process->kind == KIND_EXEC)
		put_args(object, process);
	put_text(object, "tool", process->tool);
	if (process->command_id)
		put_number(object, "command_id", process->command_id);
	if (map_find(&tree->all, &process->follows, sizeof(process->follows)))
		put_number(object, "follows", process->follows);
	if (process->adopter)
		json_object_set_new(object, "orphan", json_true());
	put_number(object, "count", process->count);
	json_object_set_new(object, "denials", json_array());
	put_number(object, "left_out", process->left_out);
	return object;
}

json_t *processes_finish(struct processes *tree, uint64_t *left_out)
{
	VEC(struct process *) order = { 0 };
	struct process *process, *first = NULL;
	json_t *list = json_array();

	cut_down(tree, tree->limit);
	*left_out = tree->left_out;
	MAP_EACH (process, &tree->all)
		VEC_PUSH(&order, process);
	while (order.count) {
		struct process **head;

		process = order.items[--order.count];
		head = process->parent ? &process->parent->first_child : &first;
		process->next_sibling = *head;
		*head = process;
	}
	free(order.items);
	/* Without recursion, since a workload chooses the depth. */
	for (process = first; process;) {
		process->json = process_json(tree, process);
		json_array_append_new(list, process->json);
		if (process->first_child) {
			process = process->first_child;
			continue;
		}
		while (process && !process->next_sibling)
			process = process->parent;
		process = process ? process->next_sibling : NULL;
	}
	return list;
}

json_t *processes_find(const struct processes *tree, uint64_t id)
{
	const struct process *process = map_find(&tree->all, &id, sizeof(id));

	return process ? process->json : NULL;
}
