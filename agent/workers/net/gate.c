#include "workers/net/gate.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "event/fields.h"
#include "base/clock.h"
#include "workers/net/listen.h"
#include "workers/net/upstream.h"
#include "workers/net/verdict.h"
#include "policy/names.h"
#include "event/started.h"

#define PENDING_LIMIT 128

struct lookup {
	struct gate *gate;
	struct caller caller;
	struct question question;
	struct ruling ruling;
	char *origin;
	struct upstream *upstream;
	Bailiff__Actor actor;
	uint64_t time;
	LIST_ENTRY(lookup) link;
};

struct gate {
	struct gates *gates;
	struct gate_request request;
	struct site site;
	struct gate_ports ports;
	struct listener *listener;
	struct name_grants grants;
	struct aliases aliases;
	LIST_HEAD(, lookup) lookups;
	size_t pending;

	const Bailiff__SandboxStart *start;
	struct tables tables;
	struct resolvers resolvers;
	bool audit, hosts_left_out;
};

int gates_open(struct gates *gates, struct event_base *loop, uint64_t grace_ms, struct error *err)
{
	AUTO_CLOSE int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

	if (home < 0)
		return fail_errno(err, "cannot open /proc/self/ns/net");
	if (wire_prepare(err) < 0 || name_maps_open(&gates->maps, err) < 0)
		return -1;
	gates->loop = loop;
	gates->pool.maps = &gates->maps;
	gates->home = TAKE_FD(home);
	gates->grace_ms = grace_ms;
	return 0;
}

void gates_close(struct gates *gates)
{
	if (!gates->loop)
		return;
	name_maps_close(&gates->maps);
	close_descriptor(&gates->home);
}

static char *address_text(const struct endpoint *address)
{
	bool ipv4 = endpoint_is_ipv4(address);
	char text[INET6_ADDRSTRLEN];

	inet_ntop(ipv4 ? AF_INET : AF_INET6, &address->address[ipv4 ? 3 : 0], text, sizeof(text));
	return xstrdup(text);
}

static bool is_let_through(const struct lookup *lookup)
{
	return lookup->ruling.flags & RULING_ALLOW ||
	       (lookup->gate->audit && !(lookup->ruling.flags & RULING_FIRM));
}

static bool record(struct lookup *lookup, const struct answer *answer)
{
	struct gate *gate = lookup->gate;
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	AUTO(strings_clear) struct strings addresses = { 0 };
	AUTO_FREE char *detail = reply_describe(&lookup->question, answer->code);

	VEC_EACH (found, &answer->addresses)
		VEC_PUSH(&addresses, address_text(&found->address));
	event.time = lookup->time;
	event.type = "dns";
	event.action = "resolve";
	event.protocol = lookup->caller.connection ? "tcp" : "udp";
	event.target = field_of(lookup->question.name ? lookup->question.name : "");
	if (lookup->origin && lookup->question.name &&
	    strcmp(lookup->origin, lookup->question.name) != 0)
		event.name = field_of(lookup->origin);
	event.verdict = lookup->ruling.flags & RULING_ALLOW ? BAILIFF__VERDICT__ALLOWED
			: is_let_through(lookup)            ? BAILIFF__VERDICT__WOULD_DENY
							    : BAILIFF__VERDICT__DENIED;
	event.rule = rule_of(lookup->ruling.rule, gate->start);
	event.quiet = (lookup->ruling.flags & RULING_QUIET) != 0;
	event.count = 1;
	event.detail = detail;
	event.addresses = addresses.items;
	event.n_addresses = addresses.count;
	if (lookup->actor.pid)
		event.actor = &lookup->actor;
	return gate->request.record(gate->request.context, &event);
}

static void finish(struct lookup *lookup, const struct answer *answer)
{
	size_t room = lookup->caller.connection ? MESSAGE_SIZE_LIMIT : lookup->question.room;
	const struct answer failure = { .code = LDNS_RCODE_SERVFAIL };

	if (!record(lookup, answer) && answer->records)
		answer = &failure;
	caller_reply(&lookup->caller, answer->code == NO_REPLY
					      ? (struct message){ 0 }
					      : reply_build(&lookup->question, answer, room));
	if (lookup->upstream) {
		upstream_free(lookup->upstream);
		LIST_REMOVE(lookup, link);
		lookup->gate->pending--;
	}
	question_clear(&lookup->question);
	free(lookup->actor.exe.data);
	free(lookup->origin);
	free(lookup);
}

static void finish_with(struct lookup *lookup, int code)
{
	finish(lookup, &(struct answer){ .code = code });
}

static uint64_t lifetime(const struct gate *gate, uint32_t ttl)
{
	return ttl * 1000ull > gate->gates->grace_ms ? ttl * 1000ull : gate->gates->grace_ms;
}

/* Most sandboxes look nothing up, and need not have their tables in the agent's memory. */
static bool map_table(struct gate *gate)
{
	return gate->tables.cells ||
	       kernel_map_table(gate->site.maps, gate->site.cgroup, &gate->tables) == 0;
}

static void on_answer(void *context, const struct answer *answer)
{
	struct lookup *lookup = context;
	struct gate *gate = lookup->gate;

	if (!map_table(gate)) {
		finish_with(lookup, LDNS_RCODE_SERVFAIL);
		return;
	}
	if (answer_is_denied(answer, &gate->tables, lookup->origin, &lookup->ruling) &&
	    !is_let_through(lookup)) {
		finish_with(lookup, LDNS_RCODE_NXDOMAIN);
		return;
	}
	VEC_EACH (alias, &answer->aliases)
		aliases_add(&gate->aliases, alias->name, lookup->origin,
			    lifetime(gate, alias->ttl));
	VEC_EACH (found, &answer->addresses)
		if (name_grants_add(&gate->grants, &found->address, lookup->origin,
				    lifetime(gate, found->ttl)) < 0) {
			finish_with(lookup, LDNS_RCODE_SERVFAIL);
			return;
		}
	finish(lookup, answer);
}

static void find_actor(struct lookup *lookup)
{
	const struct site *site = &lookup->gate->site;
	struct asker_key key = { site->cgroup, lookup->caller.from.sin6_port,
				 .index = lookup->caller.index };
	AUTO_FREE char *link = NULL;
	struct asker asker;
	char exe[PATH_MAX];
	ssize_t size;

	bailiff__actor__init(&lookup->actor);
	if (!kernel_find_asker(site->maps, &key, &asker))
		return;
	lookup->actor.pid = asker.pid;
	lookup->actor.ppid = asker.ppid;
	lookup->actor.uid = asker.uid;
	link = xasprintf("/proc/%u/exe", asker.pid);
	size = readlink(link, exe, sizeof(exe));
	if (size > 0)
		lookup->actor.exe = (ProtobufCBinaryData){ size, xmemdup(exe, size) };
}

static void on_query(void *context, const struct caller *caller, const uint8_t *bytes, size_t size)
{
	struct gate *gate = context;
	struct lookup *lookup = xcalloc(1, sizeof(*lookup));
	struct strings search = { gate->start->search, gate->start->n_search, 0 };
	int code;

	*lookup = (struct lookup){ gate, *caller, .ruling = { RULE_CANNOT_JUDGE, RULING_FIRM, 0 },
				   .time = time_now_ns() };
	/* Counted first, so that a crash from here on shows as a loss. */
	gate->ports.lookups++;
	kernel_set_gate(gate->site.maps, gate->site.cgroup, &gate->ports);
	find_actor(lookup);
	code = question_parse(bytes, size, &lookup->question);
	if (code || !map_table(gate)) {
		finish_with(lookup, code ? code : LDNS_RCODE_SERVFAIL);
		return;
	}
	lookup->ruling = question_judge(&lookup->question, &gate->tables, &gate->aliases, &search,
					&lookup->origin);
	if (!is_let_through(lookup)) {
		finish_with(lookup, LDNS_RCODE_NXDOMAIN);
	} else if (!question_is_usual(&lookup->question)) {
		finish_with(lookup, LDNS_RCODE_NOTIMPL);
	} else if (gate->pending == PENDING_LIMIT ||
		   !gate->request.may_proceed(gate->request.context)) {
		finish_with(lookup, LDNS_RCODE_SERVFAIL);
	} else {
		lookup->upstream = upstream_ask(&gate->site, &gate->resolvers, &lookup->question,
						on_answer, lookup);
		LIST_INSERT_HEAD(&gate->lookups, lookup, link);
		gate->pending++;
	}
}

static int find_site(struct gate *gate, struct error *err)
{
	struct gates *gates = gate->gates;
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", gate->request.pid);
	AUTO_CLOSE int away = open(path, O_RDONLY | O_CLOEXEC);
	struct stat ours, theirs;

	gate->site =
		(struct site){ gates->loop, &gates->maps, gate->request.cgroup, gates->home, -1 };
	if (away < 0 || fstat(away, &theirs) < 0 || fstat(gates->home, &ours) < 0)
		return fail_errno(err, "cannot open %s", path);
	if (ours.st_ino != theirs.st_ino)
		gate->site.away = TAKE_FD(away);
	return 0;
}

static int open_sockets(struct gate *gate, struct error *err)
{
	const struct site *site = &gate->site;

	/* On the same ports, sockets that were connected to the last gate reach this one. */
	kernel_find_gate(site->maps, site->cgroup, &gate->ports);
	if (listener_open(site, gate->ports.ports, on_query, gate, &gate->listener, err) < 0)
		return -1;
	if (kernel_set_gate(site->maps, site->cgroup, &gate->ports) < 0)
		return fail_errno(err, "cannot tell the kernel about the name gate");
	return 0;
}

int gate_open(struct gates *gates, const struct gate_request *request, struct gate **out,
	      struct error *err)
{
	struct gate *gate = xcalloc(1, sizeof(*gate));

	gate->gates = gates;
	gate->request = *request;
	gate->site.away = -1;
	name_grants_init(&gate->grants, &gates->pool, request->cgroup);
	aliases_init(&gate->aliases);
	if (find_site(gate, err) < 0 || open_sockets(gate, err) < 0) {
		gate_close(gate, false);
		return -1;
	}
	*out = gate;
	return 0;
}

static void on_host(void *context, const char *name, const struct endpoint *address)
{
	struct gate *gate = context;

	/* In audit mode, so that its connections are recorded by name. */
	if (((gate->audit && !endpoint_is_local(address)) ||
	     tables_judge_lookup(&gate->tables, name).rule != RULE_DEFAULT) &&
	    (gate->grants.count >= GRANT_SANDBOX_LIMIT / 2 ||
	     name_grants_add(&gate->grants, address, name, FOREVER) < 0))
		gate->hosts_left_out |= !endpoint_is_local(address) && endpoint_is_host(address);
}

int gate_configure(struct gate *gate, const Bailiff__SandboxStart *start, const char *hosts,
		   struct error *err)
{
	struct resolvers *resolvers = &gate->resolvers;

	gate->start = start;
	gate->audit = strcmp(start->mode, "audit") == 0;
	resolvers->count = 0;
	for (size_t i = 0; i < start->n_resolvers && resolvers->count < RESOLVER_LIMIT; i++) {
		size_t at = resolvers->count;

		resolvers->sizes[at] =
			resolver_address(start->resolvers[i], &resolvers->addresses[at]);
		resolvers->count += resolvers->sizes[at] != 0;
	}
	kernel_unmap_table(&gate->tables);
	if (*hosts && !map_table(gate))
		return fail_errno(err, "cannot read the sandbox's policy back from the kernel");
	gate->hosts_left_out = false;
	hosts_parse(hosts, on_host, gate);
	kernel_unmap_table(&gate->tables);
	if (gate->hosts_left_out && !gate->audit)
		return fail(err,
			    "the policy covers too many names in /etc/hosts; the limits are %d in "
			    "all and %d for one address",
			    GRANT_SANDBOX_LIMIT / 2, GRANT_SLOTS);
	return 0;
}

void gate_settle(struct gate *gate)
{
	struct lookup *lookup = LIST_FIRST(&gate->lookups), *next;

	for (; lookup; lookup = next) {
		next = LIST_NEXT(lookup, link);
		finish_with(lookup, LDNS_RCODE_SERVFAIL);
	}
}

void gate_close(struct gate *gate, bool ended)
{
	gate_settle(gate);
	if (gate->listener)
		listener_close(gate->listener);
	name_grants_clear(&gate->grants, ended);
	aliases_clear(&gate->aliases);
	kernel_unmap_table(&gate->tables);
	close_descriptor(&gate->site.away);
	free(gate);
}

void gates_forget(const struct gates *gates, uint64_t cgroup)
{
	kernel_remove_gate(&gates->maps, cgroup);
}

uint64_t gates_lookups(const struct gates *gates, uint64_t cgroup)
{
	struct gate_ports ports = { 0 };

	kernel_find_gate(&gates->maps, cgroup, &ports);
	return ports.lookups;
}
