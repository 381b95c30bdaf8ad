#include "workers/worker.h"

#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/build.h"
#include "control/control.h"

DEFINE_AUTO(struct _cap_struct, cap_free)
DEFINE_AUTO(struct event, event_free)

struct service {
	struct event_base *loop;
	order_handler *handler;
	void *context;
};

static Bailiff__Order *receive_order(int *fd, struct error *err)
{
	return channel_receive(ORDERS_FD, &bailiff__order__descriptor, CONTROL_SIZE_LIMIT, fd, err);
}

int worker_begin(struct worker_start *start, struct error *err)
{
	/*
	 * These reach the agent too, which needs us while it shuts down, and then tells us to exit.
	 */
	static const int ignored[] = { SIGTERM, SIGINT, SIGHUP, SIGPIPE };
	Bailiff__Setup *setup;

	for (size_t i = 0; i < COUNT(ignored); i++)
		signal(ignored[i], SIG_IGN);
	start->order = receive_order(NULL, err);
	if (!start->order || start->order->kind_case != BAILIFF__ORDER__KIND_SETUP) {
		warn("only an agent can start a worker");
		return fail(err, "the first order is not `setup`");
	}
	setup = start->setup = start->order->setup;
	if (setup->show_times)
		error_show_times();
	if (strcmp(setup->build, build_id()) != 0)
		return fail(err, "a worker's program is of another build than the agent; install "
				 "all of bailiff again, and restart the agent");
	return settings_parse(setup->settings_file, setup->settings.data, setup->settings.len,
			      &start->settings, err);
}

void worker_start_clear(struct worker_start *start)
{
	settings_clear(&start->settings);
	message_free_auto(&start->order);
}

int worker_confine(const Bailiff__Setup *setup, enum worker_role role, struct error *err)
{
	AUTO(cap_free_auto) cap_t none = cap_init();
	pid_t agent = getppid();

	if (setgroups(setup->n_groups, setup->groups) < 0 ||
	    setresgid(setup->gid, setup->gid, setup->gid) < 0 ||
	    setresuid(setup->uid, setup->uid, setup->uid) < 0 || cap_set_proc(none) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0)
		return fail_errno(err,
				  "cannot become the user %u; the agent needs CAP_SETUID and "
				  "CAP_SETGID",
				  setup->uid);
	/*
	 * Die with the agent; set this after changing user, which clears it. Exporters finish their
	 * batch.
	 */
	if (role != WORKER_EXPORT && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != agent))
		return fail(err, "the agent has gone");
	return filter_system_calls(role, err);
}

int worker_report(int result, const struct error *err)
{
	channel_reply(ORDERS_FD, &(Bailiff__Reply)BAILIFF__REPLY__INIT, -1,
		      result < 0 ? err : NULL);
	return result;
}

int worker_ask(const Bailiff__WorkerRequest *request, Bailiff__Reply **out, int *fd,
	       struct error *err)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
	int result;

	pthread_mutex_lock(&turn);
	result = channel_send(REQUESTS_FD, &request->base, -1, err);
	if (result == 0)
		result = channel_await(REQUESTS_FD, out, fd, err);
	pthread_mutex_unlock(&turn);
	return result;
}

int worker_ask_for(Bailiff__WorkerRequest__KindCase kind, Bailiff__Reply **out, int *fd,
		   struct error *err)
{
	Bailiff__WorkerRequest request = BAILIFF__WORKER_REQUEST__INIT;
	Bailiff__Empty empty = BAILIFF__EMPTY__INIT;

	request.kind_case = kind;
	request.open_log = &empty; /* the kinds share one union */
	return worker_ask(&request, out, fd, err);
}

uint64_t worker_ask_about(Bailiff__WorkerRequest__KindCase kind, uint64_t cgroup)
{
	Bailiff__WorkerRequest request = BAILIFF__WORKER_REQUEST__INIT;
	AUTO_MESSAGE Bailiff__Reply *reply = NULL;
	struct error ignored;

	request.kind_case = kind;
	request.count_lost = cgroup; /* the kinds share one union */
	worker_ask(&request, &reply, NULL, &ignored);
	return reply ? reply->number : 0;
}

static void on_order(evutil_socket_t channel, short what, void *context)
{
	const struct service *service = context;
	Bailiff__Reply reply = BAILIFF__REPLY__INIT;
	AUTO_CLOSE int fd = -1;
	struct error err;
	AUTO_MESSAGE Bailiff__Order *order = receive_order(&fd, &err);
	int result;

	(void)what;
	if (!order) {
		event_base_loopbreak(service->loop);
		return;
	}
	result = service->handler(service->context, order, &fd, &reply, &err);
	if (result != REPLIED)
		channel_reply(channel, &reply, -1, result < 0 ? &err : NULL);
}

void worker_serve(struct event_base *loop, order_handler *handler, event_callback_fn on_tick,
		  void *context)
{
	struct service service = { loop, handler, context };
	AUTO(event_free_auto)
	struct event *orders = event_new(loop, ORDERS_FD, EV_READ | EV_PERSIST, on_order, &service);
	AUTO(event_free_auto)
	struct event *tick = event_new(loop, -1, EV_PERSIST, on_tick, context);

	if (!orders || !tick || event_add(orders, NULL) < 0 ||
	    event_add(tick, &(struct timeval){ .tv_sec = 1 }) < 0 || event_base_dispatch(loop) < 0)
		warn("a worker's event loop failed");
}
