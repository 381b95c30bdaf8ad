#include "members/reader.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "control/member.h"
#include "daemon/users.h"
#include "event/fields.h"
#include "log/query/reader.h"
#include "run/link.h"
#include "workers/filter.h"

/* An id beside those of the workers, which nothing else has. It reads by the log's group. */
#define READER_ID 65526

static void put_item(FILE *out, const Bailiff__FedItem *item)
{
	uint32_t size = bailiff__fed_item__get_packed_size(item);
	AUTO_FREE uint8_t *bytes = xcalloc(size + 1, 1);

	fwrite(&size, sizeof(size), 1, out);
	fwrite(bytes, bailiff__fed_item__pack(item, bytes), 1, out);
}

static void put_error(Bailiff__FedItem *item, const struct error *err)
{
	item->error = field_of(err->text);
	item->error_code = err->code;
}

static void feed_refuse(int socket, const struct error *err)
{
	AUTO(fclose_auto) FILE *out = fdopen(socket, "w");
	Bailiff__FedItem item = BAILIFF__FED_ITEM__INIT;

	put_error(&item, err);
	if (out)
		put_item(out, &item);
}

/* The record of an `apply` is the host's, and names its sandbox inside. */
static bool is_members(const Bailiff__Event *event, uid_t member)
{
	return sandbox_is_members(event->applied ? event->applied->sandbox : event->sandbox,
				  member);
}

static void feed_serve(int socket, struct log_reader *reader, uid_t member)
{
	AUTO(fclose_auto) FILE *out = fdopen(socket, "w");
	char asked;

	while (out && fflush(out) == 0 && read(socket, &asked, 1) == 1) {
		for (int result = 1; result > 0 && !ferror(out);) {
			Bailiff__FedItem item = BAILIFF__FED_ITEM__INIT;
			const Bailiff__Event *event;
			struct error err;

			result = log_read(reader, &event, &err);
			if (result > 0 && !is_members(event, member))
				continue;
			if (result < 0)
				put_error(&item, &err);
			item.event = result > 0 ? (Bailiff__Event *)event : NULL;
			item.log_id = (char *)log_reader_id(reader);
			item.segment = log_reader_position(reader).segment;
			item.offset = log_reader_position(reader).offset;
			put_item(out, &item);
		}
	}
}

static int give_up_root(pid_t parent, struct error *err)
{
	Bailiff__Setup writer = BAILIFF__SETUP__INIT;

	worker_user(WORKER_LOG, &writer);
	if (setgroups(0, NULL) < 0 || setresgid(writer.gid, writer.gid, writer.gid) < 0 ||
	    setresuid(READER_ID, READER_ID, READER_ID) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return fail_errno(err, "cannot start a reader of the log");
	return filter_reader_calls(err);
}

static _Noreturn void be_reader(const struct member *member, struct log_position from, pid_t parent,
				int feed)
{
	struct log_reader *reader;
	struct error err;

	dup2(STDOUT_FILENO, STDIN_FILENO);
	close_all_but(&feed, 1);
	if (log_reader_open(member->state_dir, &from, &reader, &err) < 0 ||
	    give_up_root(parent, &err) < 0) {
		feed_refuse(feed, &err);
		_exit(1);
	}
	feed_serve(feed, reader, member->user.uid);
	_exit(0);
}

static pid_t *find_place(struct member_readers *readers)
{
	for (pid_t *pid = readers->pids; pid < readers->pids + COUNT(readers->pids); pid++)
		if (!*pid || waitpid(*pid, NULL, WNOHANG) == *pid)
			return pid;
	return NULL;
}

int member_reader_start(struct member_readers *readers, const struct member *member,
			struct log_position from, struct error *err)
{
	pid_t *place = find_place(readers), parent = getpid(), child;
	AUTO_CLOSE int theirs = -1;
	int pair[2];

	if (!place)
		return fail(err, "this connection has too many readers of the log");
	*place = 0;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot make a socket pair");
	theirs = pair[0];
	child = fork();
	if (child == 0)
		be_reader(member, from, parent, pair[1]);
	close(pair[1]);
	if (child < 0)
		return fail_errno(err, "cannot start a reader of the log");
	*place = child;
	return TAKE_FD(theirs);
}
