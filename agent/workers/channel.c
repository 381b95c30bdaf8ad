#include "workers/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "control/control.h"

union passed {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int peer_has_gone(struct error *err)
{
	error_set(err, ECONNRESET, "the other process has gone, or does not answer");
	return -1;
}

int channel_send(int channel, const ProtobufCMessage *message, int fd, struct error *err)
{
	union passed passed = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec rest;
	AUTO_FREE uint8_t *bytes = control_pack(message, &rest.iov_len);
	struct msghdr header = { .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &passed };

	rest.iov_base = bytes;
	memcpy(CMSG_DATA(&passed.header), &fd, sizeof(fd));
	for (header.msg_controllen = fd < 0 ? 0 : sizeof(passed); rest.iov_len;
	     header.msg_controllen = 0) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(channel, &header, MSG_NOSIGNAL));

		if (sent < 0)
			return peer_has_gone(err);
		rest = (struct iovec){ (char *)rest.iov_base + sent, rest.iov_len - sent };
	}
	return 0;
}

/* When we want no descriptor, we offer no room for one, so the kernel closes any that is sent. */
static bool receive_all(int channel, void *bytes, size_t size, int *fd)
{
	struct iovec rest = { bytes, size };
	union passed passed;

	while (rest.iov_len) {
		struct msghdr header = { .msg_iov = &rest,
					 .msg_iovlen = 1,
					 .msg_control = &passed,
					 .msg_controllen = fd && *fd < 0 ? sizeof(passed) : 0 };
		ssize_t got = TEMP_FAILURE_RETRY(recvmsg(channel, &header, MSG_CMSG_CLOEXEC));

		if (got <= 0)
			return false;
		if (fd && header.msg_controllen)
			memcpy(fd, CMSG_DATA(&passed.header), sizeof(*fd));
		rest = (struct iovec){ (char *)rest.iov_base + got, rest.iov_len - got };
	}
	return true;
}

static int receive_frame(int channel, size_t limit, uint8_t **bytes, size_t *size, int *fd,
			 struct error *err)
{
	uint8_t header[CONTROL_HEADER_SIZE];

	if (!receive_all(channel, header, sizeof(header), fd))
		return peer_has_gone(err);
	if (control_size(header, size, err) < 0 || *size > limit)
		return fail(err, "a message is over the limit of %zu bytes", limit);
	*bytes = xcalloc(*size + 1, 1);
	return receive_all(channel, *bytes, *size, NULL) ? 0 : peer_has_gone(err);
}

void *channel_receive(int channel, const ProtobufCMessageDescriptor *type, size_t limit, int *fd,
		      struct error *err)
{
	AUTO_FREE uint8_t *bytes = NULL;
	AUTO_CLOSE int passed = -1;
	void *message;
	size_t size;

	if (receive_frame(channel, limit, &bytes, &size, fd ? &passed : NULL, err) < 0)
		return NULL;
	message = protobuf_c_message_unpack(type, NULL, size, bytes);
	if (!message)
		error_set(err, 0, "a message is malformed");
	else if (fd)
		*fd = TAKE_FD(passed);
	return message;
}

int channel_await(int channel, Bailiff__Reply **out, int *fd, struct error *err)
{
	AUTO_MESSAGE Bailiff__Reply *reply =
		channel_receive(channel, &bailiff__reply__descriptor, CONTROL_SIZE_LIMIT, fd, err);

	/* After a bad frame, nothing more can be read from the channel. */
	if (!reply)
		return peer_has_gone(err);
	if (*reply->error) {
		error_set(err, reply->code == ECONNRESET ? 0 : reply->code, "%s", reply->error);
		return -1;
	}
	if (out)
		*out = TAKE(reply);
	return 0;
}

int channel_reply(int channel, const Bailiff__Reply *reply, int fd, const struct error *failure)
{
	Bailiff__Reply refusal = BAILIFF__REPLY__INIT;
	struct error ignored;

	if (!failure)
		return channel_send(channel, &reply->base, fd, &ignored);
	refusal.error = (char *)failure->text;
	refusal.code = failure->code;
	return channel_send(channel, &refusal.base, -1, &ignored);
}
