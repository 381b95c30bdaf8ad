#include "daemon/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/digest.h"
#include "daemon/export_worker.h"
#include "kernel/programs.h"
#include "host/cgroup.h"
#include "daemon/selftest.h"
#include "daemon/attached.h"
#include "daemon/unconfined_containers.h"
#include "control/client.h"
#include "daemon/log_room.h"
#include "daemon/loop_memory.h"
#include "control/messages.h"
#include "daemon/notify.h"
#include "daemon/ring_reader.h"
#include "daemon/server.h"
#include "settings/settings.h"

/* A link to the state directory whose log holds the live sandboxes. */
#define STATE_LINK RUN_DIR "/state"
/* Several for each sandbox, and one for each lookup under way. */
#define DESCRIPTOR_LIMIT (1u << 20)
#define SWEEP_TICKS 5

struct agent {
	const struct agent_options *options;
	struct settings settings;
	char *state_dir;
	int lock;
	struct own_dirs own_dirs;
	struct event_base *loop;
	VEC(struct event *) events;
	struct pump *pump;
	struct server *server;
	struct export_child *export;
	struct registry registry;
	struct census census;
	uint64_t busy_ms, ticks;
};

static void agent_free(struct agent *agent)
{
	if (agent->server)
		server_close(agent->server);
	pump_close_auto(&agent->pump);
	VEC_EACH (event, &agent->events)
		event_free(*event);
	free(agent->events.items);
	registry_clear(&agent->registry);
	gates_close(&agent->registry.gates);
	if (agent->loop)
		event_base_free(agent->loop);
	export_child_stop(agent->export);
	log_writer_close_auto(&agent->registry.log);
	coverage_close(&agent->registry.coverage);
	kernel_close_auto(&agent->registry.kernel);
	redactor_free_auto(&agent->registry.redactor);
	census_clear(&agent->census);
	settings_clear(&agent->settings);
	for (int i = 0; i < OWN_DIR_COUNT; i++)
		close_descriptor(&agent->own_dirs.fds[i]);
	close_descriptor(&agent->lock);
	free(agent->state_dir);
	free(agent);
}

DEFINE_AUTO(struct agent, agent_free)

/* A service takes over from an agent that was started on demand, sandboxes and all. */
static int displace_other(struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *hello = NULL;
	AUTO_CLOSE int other = client_connect(&hello, err);

	if (other < 0)
		return err->code == ENOENT ? 0 : -1;
	if (!hello->on_demand)
		return fail(err, "an agent is running already (pid %u)", hello->pid);
	kill(hello->pid, SIGTERM);
	return 0;
}

static int claim_state_dir(struct agent *agent, struct error *err)
{
	const char *given = agent->options->state_dir;
	AUTO_FREE char *earlier = realpath(STATE_LINK, NULL);

	if (make_dirs(given, 0700, err) < 0)
		return -1;
	agent->state_dir = realpath(given, NULL);
	agent->own_dirs.fds[0] = open(given, O_PATH | O_DIRECTORY | O_CLOEXEC);
	agent->own_dirs.fds[1] = open(RUN_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (!agent->state_dir || agent->own_dirs.fds[0] < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot use %s as the state directory", given);
	if (earlier && strcmp(earlier, agent->state_dir) != 0 && cgroup_count_running())
		return fail(err, "sandboxes are running whose log is in %s; pass --state-dir %s",
			    earlier, earlier);
	unlink(STATE_LINK);
	if (symlink(agent->state_dir, STATE_LINK) < 0)
		return fail_errno(err, "cannot write " STATE_LINK);
	return 0;
}

static int open_kernel(struct agent *agent, struct error *err)
{
	if (coverage_open(&agent->registry.coverage, err) < 0)
		return -1;
	return kernel_open(registry_on_event, &agent->registry, &agent->registry.kernel, err);
}

static int append_lifecycle(struct agent *agent, const char *action, struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	Bailiff__AgentInfo info = BAILIFF__AGENT_INFO__INIT;
	AUTO(strings_clear) struct strings hooks = { 0 };
	AUTO_FREE char *boot_id = NULL;
	uint8_t digest[SHA256_SIZE];
	struct utsname system;

	if (uname(&system) < 0)
		return fail_errno(err, "cannot ask the kernel's version");
	if (boot_id_read(&boot_id, err) < 0)
		return -1;
	programs_list(&hooks);
	if (strcmp(action, "start") == 0 &&
	    file_digest(AT_FDCWD, "/proc/self/exe", 0, digest, err) == 0)
		info.sha256 = (ProtobufCBinaryData){ sizeof(digest), digest };
	info.version = BAILIFF_VERSION;
	info.kernel = system.release;
	info.host = system.nodename;
	info.boot_id = boot_id;
	info.method = (char *)method_name(programs_method());
	info.pid = getpid();
	info.hooks = hooks.items;
	info.n_hooks = hooks.count;
	event.type = "agent";
	event.action = (char *)action;
	event.agent = &info;
	return log_append(agent->registry.log, &event, err);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct agent *agent = context;
	uint64_t linger_ms = export_child_tick(agent->export, agent->registry.log_failing);

	(void)fd, (void)what;
	coverage_check(&agent->registry);
	registry_tick(&agent->registry);
	registry_retain(&agent->registry, agent->settings.retention);
	server_step(agent->server);
	if (++agent->ticks % SWEEP_TICKS == 0) {
		if (agent->registry.spare_tables)
			agent->registry.spare_tables = kernel_drop_tables(agent->registry.kernel);
		grant_pool_sweep(&agent->registry.gates.pool);
		attached_trust_init();
		if (agent->settings.containers.report)
			census_take(&agent->census, &agent->registry);
	}
	notify_manager("WATCHDOG=1");
	if (agent->options->on_demand)
		messages_trim();
	if (!server_is_idle(agent->server) || agent->registry.log_failing)
		agent->busy_ms = monotonic_ms();
	if (agent->options->on_demand && agent->settings.idle_ms &&
	    monotonic_ms() - agent->busy_ms >= agent->settings.idle_ms + linger_ms)
		event_base_loopbreak(agent->loop);
}

static void on_stop(evutil_socket_t fd, short what, void *context)
{
	struct agent *agent = context;

	(void)fd, (void)what;
	event_base_loopbreak(agent->loop);
}

static int open_loop(struct agent *agent, struct error *err)
{
	const struct timeval second = { .tv_sec = 1 };
	const struct {
		int source;
		short what;
		event_callback_fn callback;
	} sources[] = {
		{ -1, EV_TIMEOUT, on_tick },
		{ SIGTERM, EV_SIGNAL, on_stop },
		{ SIGINT, EV_SIGNAL, on_stop },
		{ SIGHUP, EV_SIGNAL, on_stop },
	};
	struct server_options options = { agent->state_dir, agent->options->on_demand };

	for (size_t i = 0; i < COUNT(sources); i++) {
		struct event *event =
			event_new(agent->loop, sources[i].source, sources[i].what | EV_PERSIST,
				  sources[i].callback, agent);

		if (!event)
			return fail(err, "cannot make the event loop");
		VEC_PUSH(&agent->events, event);
		if (event_add(event, sources[i].what == EV_TIMEOUT ? &second : NULL) < 0)
			return fail_errno(err, "cannot make the event loop");
	}
	if (pump_open(agent->loop, &agent->registry, &agent->pump, err) < 0)
		return -1;
	return server_open(agent->loop, &agent->registry, &options, &agent->server, err);
}

/* Nothing is inherited from the shell that happened to start us. */
static void prepare_process(void)
{
	struct rlimit files = { DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT }, now;

	if (getrlimit(RLIMIT_NOFILE, &now) == 0 && now.rlim_cur < files.rlim_cur &&
	    setrlimit(RLIMIT_NOFILE, &files) < 0) {
		now.rlim_cur = now.rlim_max;
		setrlimit(RLIMIT_NOFILE, &now);
	}
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	setrlimit(RLIMIT_CPU, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	/* A core would hold the host's key. The limit also binds the export process. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	prctl(PR_SET_DUMPABLE, 0);
	umask(022);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

static int start(struct agent *agent, struct error *err)
{
	struct registry *registry = &agent->registry;
	AUTO_CLOSE int starting = -1;

	if (settings_load(agent->options->config, &agent->settings, err) < 0 ||
	    redactor_new(&agent->settings.redact, &registry->redactor, err) < 0 ||
	    host_check(err) < 0)
		return -1;
	if (!agent->options->on_demand) {
		starting = control_lock(START_LOCK, START_WAIT_MS, err);
		if (starting < 0 || displace_other(err) < 0)
			return -1;
	}
	agent->lock = control_lock(AGENT_LOCK, START_WAIT_MS, err);
	if (agent->lock < 0 || open_kernel(agent, err) < 0 || claim_state_dir(agent, err) < 0 ||
	    kernel_mark_own_dirs(&agent->own_dirs, err) < 0 ||
	    log_room_open(registry, agent->state_dir, &agent->settings, err) < 0)
		return -1;
	agent->loop = event_base_new();
	if (!agent->loop)
		return fail(err, "cannot make the event loop");
	if (gates_open(&registry->gates, agent->loop, agent->settings.name_grace_ms, err) < 0)
		return -1;
	registry_adopt(registry);
	coverage_check(registry);
	/* An unsound host starts no sandbox, but its frozen ones still need an agent to end them.
	 */
	if ((!registry->coverage.unsound && selftest(registry->kernel, err) < 0) ||
	    append_lifecycle(agent, "start", err) < 0)
		return -1;
	/* A new log fails `verify` until it is signed. */
	registry_seal(registry);
	return open_loop(agent, err);
}

int agent_run(const struct agent_options *options, struct error *err)
{
	AUTO(agent_free_auto) struct agent *agent = xcalloc(1, sizeof(*agent));

	agent->options = options;
	agent->lock = agent->own_dirs.fds[0] = agent->own_dirs.fds[1] = -1;
	registry_init(&agent->registry);
	prepare_process();
	loop_memory_pack();
	if (start(agent, err) < 0 || (options->on_demand && messages_open(err) < 0))
		return -1;
	if (!options->on_demand)
		warn("the agent is ready, and logs to %s/log", agent->state_dir);
	agent->export =
		export_child_start(&agent->settings.export, agent->state_dir, agent->registry.log);
	notify_manager("READY=1");
	agent->busy_ms = monotonic_ms();
	server_step(agent->server);
	if (event_base_dispatch(agent->loop) < 0)
		return fail_errno(err, "the event loop failed");
	registry_collect(&agent->registry);
	return append_lifecycle(agent, "stop", err);
}
