#include "event/actions.h"

#include <string.h>

static const char *const types[TYPE_COUNT] = {
	[TYPE_FILE] = "file",       [TYPE_EXEC] = "exec",
	[TYPE_NET] = "net",         [TYPE_DNS] = "dns",
	[TYPE_PROCESS] = "process", [TYPE_SANDBOX] = "sandbox",
	[TYPE_AGENT] = "agent",     [TYPE_LOSS] = "loss",
	[TYPE_PROBE] = "probe",     [TYPE_CHECKPOINT] = "checkpoint",
	[TYPE_HTTP] = "http",
};

static const struct {
	enum event_type type;
	const char *name;
} actions[ACTION_COUNT] = {
	[ACTION_READ] = { TYPE_FILE, "read" },
	[ACTION_LIST] = { TYPE_FILE, "list" },
	[ACTION_WRITE] = { TYPE_FILE, "write" },
	[ACTION_CREATE] = { TYPE_FILE, "create" },
	[ACTION_REMOVE] = { TYPE_FILE, "remove" },
	[ACTION_RENAME] = { TYPE_FILE, "rename" },
	[ACTION_LINK] = { TYPE_FILE, "link" },
	[ACTION_TRUNCATE] = { TYPE_FILE, "truncate" },
	[ACTION_CHMOD] = { TYPE_FILE, "chmod" },
	[ACTION_CHOWN] = { TYPE_FILE, "chown" },
	[ACTION_TIMES] = { TYPE_FILE, "times" },
	[ACTION_XATTR] = { TYPE_FILE, "xattr" },
	[ACTION_FLAGS] = { TYPE_FILE, "flags" },
	[ACTION_WATCH] = { TYPE_FILE, "watch" },
	[ACTION_EXEC] = { TYPE_EXEC, "exec" },
	[ACTION_MAP] = { TYPE_EXEC, "map" },
	[ACTION_CONNECT] = { TYPE_NET, "connect" },
	[ACTION_SEND] = { TYPE_NET, "send" },
	[ACTION_ACCEPT] = { TYPE_NET, "accept" },
	[ACTION_BIND] = { TYPE_NET, "bind" },
	[ACTION_SOCKET] = { TYPE_NET, "socket" },
	[ACTION_SIGNAL] = { TYPE_PROCESS, "signal" },
	[ACTION_PTRACE] = { TYPE_PROCESS, "ptrace" },
	[ACTION_SCHEDULE] = { TYPE_PROCESS, "schedule" },
	[ACTION_LIMIT] = { TYPE_PROCESS, "limit" },
	[ACTION_CAPABILITY] = { TYPE_PROCESS, "capability" },
	[ACTION_INJECT] = { TYPE_PROCESS, "inject" },
	[ACTION_CGROUP] = { TYPE_PROCESS, "cgroup" },
	[ACTION_WEAKENING] = { TYPE_PROCESS, "use" },
	[ACTION_IPC] = { TYPE_PROCESS, "ipc" },
	[ACTION_SYSCALL] = { TYPE_PROCESS, "syscall" },
	[ACTION_RESOLVE] = { TYPE_DNS, "resolve" },
	[ACTION_REQUEST] = { TYPE_HTTP, "request" },
	[ACTION_SANDBOX_START] = { TYPE_SANDBOX, "start" },
	[ACTION_SANDBOX_RELOAD] = { TYPE_SANDBOX, "reload" },
	[ACTION_SANDBOX_TOOL] = { TYPE_SANDBOX, "tool" },
	[ACTION_SANDBOX_TRIP] = { TYPE_SANDBOX, "trip" },
	[ACTION_SANDBOX_FILES] = { TYPE_SANDBOX, "files" },
	[ACTION_SANDBOX_END] = { TYPE_SANDBOX, "end" },
	[ACTION_PROBE_START] = { TYPE_PROBE, "start" },
	[ACTION_PROBE_EVENT] = { TYPE_PROBE, "event" },
	[ACTION_PROBE_RESULT] = { TYPE_PROBE, "result" },
	[ACTION_PROBE_END] = { TYPE_PROBE, "end" },
	[ACTION_PROBE_SUMMARY] = { TYPE_PROBE, "summary" },
	[ACTION_LOSS_LOST] = { TYPE_LOSS, "lost" },
	[ACTION_LOSS_UNKNOWN] = { TYPE_LOSS, "unknown" },
	[ACTION_LOSS_GAP] = { TYPE_LOSS, "gap" },
	[ACTION_LOSS_EXPORT] = { TYPE_LOSS, "export" },
	[ACTION_AGENT_START] = { TYPE_AGENT, "start" },
	[ACTION_AGENT_STOP] = { TYPE_AGENT, "stop" },
	[ACTION_AGENT_GAP] = { TYPE_AGENT, "gap" },
	[ACTION_AGENT_ALARM] = { TYPE_AGENT, "alarm" },
	[ACTION_AGENT_RESUME] = { TYPE_AGENT, "resume" },
	[ACTION_AGENT_RECOVER] = { TYPE_AGENT, "recover" },
	[ACTION_AGENT_RENEW] = { TYPE_AGENT, "renew" },
	[ACTION_AGENT_RETENTION] = { TYPE_AGENT, "retention" },
	[ACTION_AGENT_UNCONFINED] = { TYPE_AGENT, "unconfined" },
	[ACTION_AGENT_PROBE_FAILED] = { TYPE_AGENT, "probe-failed" },
	[ACTION_AGENT_APPLY] = { TYPE_AGENT, "apply" },
	[ACTION_AGENT_APPROVE] = { TYPE_AGENT, "approve" },
	[ACTION_AGENT_WITHDRAW] = { TYPE_AGENT, "withdraw" },
	[ACTION_AGENT_ACCEPT] = { TYPE_AGENT, "accept" },
	[ACTION_WORKER_DIED] = { TYPE_AGENT, "worker-died" },
	[ACTION_EXPORT_FAILED] = { TYPE_AGENT, "export-failed" },
	[ACTION_EXPORT_MISSED] = { TYPE_AGENT, "export-missed" },
	[ACTION_EXPORT_REFUSED] = { TYPE_AGENT, "export-refused" },
	[ACTION_EXPORT_PENDING] = { TYPE_AGENT, "export-pending" },
	[ACTION_SIGN] = { TYPE_CHECKPOINT, "sign" },
};

enum event_type type_named(const char *name)
{
	enum event_type type = 0;

	while (type < TYPE_COUNT && strcmp(name, types[type]) != 0)
		type++;
	return type;
}

const char *action_name(enum action action)
{
	return actions[action].name;
}

enum action action_named(const char *type, const char *name)
{
	enum event_type wanted = type_named(type);
	enum action action = 0;

	while (action < ACTION_COUNT &&
	       (actions[action].type != wanted || strcmp(name, actions[action].name) != 0))
		action++;
	return action;
}

enum event_type event_type(const Bailiff__Event *event)
{
	return type_named(event->type);
}

enum action event_action(const Bailiff__Event *event)
{
	return action_named(event->type, event->action);
}

bool event_is(const Bailiff__Event *event, enum action action)
{
	return strcmp(event->action, actions[action].name) == 0 &&
	       strcmp(event->type, types[actions[action].type]) == 0;
}

void event_set_action(Bailiff__Event *event, enum action action)
{
	event->type = (char *)types[actions[action].type];
	event->action = (char *)actions[action].name;
}
