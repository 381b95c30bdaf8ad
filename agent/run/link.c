#include "run/link.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "event/fields.h"

/* A message has at most one text, which is an error's or a path. */
#define PACKET_LIMIT (sizeof(struct error) + PATH_MAX)

union control {
	struct cmsghdr aligned;
	char bytes[CMSG_SPACE(sizeof(int) * LINK_FD_LIMIT) + CMSG_SPACE(sizeof(struct ucred))];
};

void enclosed_close(struct enclosed *enclosed)
{
	while (enclosed->count)
		close_descriptor(&enclosed->fds[--enclosed->count]);
}

int link_send(int link, const ProtobufCMessage *message, const int *fds, size_t count)
{
	uint8_t bytes[PACKET_LIMIT];
	struct iovec body = { bytes, protobuf_c_message_pack(message, bytes) };
	union control control = { 0 };
	struct msghdr packet = { .msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_SPACE(sizeof(int) * count) };

	/* process.deny_syscalls may well list sendmsg, and a failed exec must still be reported. */
	if (!count)
		return write(link, bytes, body.iov_len) < 0 ? -1 : 0;
	control.aligned = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int) * count),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.aligned), fds, sizeof(int) * count);
	return sendmsg(link, &packet, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

void link_send_error(int link, const struct error *err)
{
	Bailiff__LaunchReport report = BAILIFF__LAUNCH_REPORT__INIT;

	report.kind_case = BAILIFF__LAUNCH_REPORT__KIND_ERROR;
	report.error = field_of(err->text);
	link_send(link, &report.base, NULL, 0);
}

static void take_enclosed(struct msghdr *packet, struct enclosed *out)
{
	for (struct cmsghdr *part = CMSG_FIRSTHDR(packet); part; part = CMSG_NXTHDR(packet, part)) {
		const int *fds = (const int *)CMSG_DATA(part);
		size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);

		if (part->cmsg_type == SCM_CREDENTIALS)
			out->sender = ((const struct ucred *)CMSG_DATA(part))->pid;
		for (size_t i = 0; part->cmsg_type == SCM_RIGHTS && i < count; i++) {
			if (out->count < LINK_FD_LIMIT)
				out->fds[out->count++] = fds[i];
			else
				close(fds[i]);
		}
	}
}

void *link_receive(int link, const ProtobufCMessageDescriptor *type, struct enclosed *enclosed)
{
	uint8_t bytes[PACKET_LIMIT];
	struct iovec body = { bytes, sizeof(bytes) };
	union control control;
	struct msghdr packet = { .msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = enclosed ? sizeof(control) : 0 };
	ssize_t size;

	/* A peer that closed with messages unread causes ECONNRESET once, ahead of what it sent. */
	do
		size = recvmsg(link, &packet, MSG_CMSG_CLOEXEC);
	while (size < 0 && (errno == EINTR || errno == ECONNRESET));
	if (size >= 0 && enclosed)
		take_enclosed(&packet, enclosed);
	return size > 0 ? protobuf_c_message_unpack(type, NULL, size, bytes) : NULL;
}

void close_all_but(const int *kept, size_t count)
{
	for (unsigned from = STDERR_FILENO + 1, next;; from = next + 1) {
		next = ~0u;
		for (size_t i = 0; i < count; i++)
			if ((unsigned)kept[i] >= from && (unsigned)kept[i] < next)
				next = kept[i];
		if (next > from)
			close_range(from, next - 1, 0);
		if (next == ~0u)
			return;
	}
}
