#include "workspace/stored.h"

#include <fcntl.h>

#include "base/file.h"

#define SIZE_LIMIT (1u << 30)

int stored_write(int dir, const char *name, const ProtobufCMessage *message, bool durable,
		 struct error *err)
{
	AUTO_FREE uint8_t *bytes = xcalloc(protobuf_c_message_get_packed_size(message) + 1, 1);
	AUTO_FREE char *draft = xasprintf("%s.new", name);
	AUTO_CLOSE int fd =
		openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || write_all(fd, bytes, protobuf_c_message_pack(message, bytes)) < 0 ||
	    (durable && fsync(fd) < 0) || renameat(dir, draft, dir, name) < 0 ||
	    (durable && fsync(dir) < 0))
		return fail_errno(err, "cannot write the layer's file \"%s\"", name);
	return 0;
}

void *stored_read(int dir, const char *name, const ProtobufCMessageDescriptor *type,
		  struct error *err)
{
	AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	AUTO_FREE char *bytes = NULL;
	ProtobufCMessage *message;
	size_t size;

	if (fd < 0) {
		error_set_errno(err, "cannot open the layer's file \"%s\"", name);
		return NULL;
	}
	if (read_all(fd, name, SIZE_LIMIT, &bytes, &size, err) < 0)
		return NULL;
	message = protobuf_c_message_unpack(type, NULL, size, (uint8_t *)bytes);
	if (!message)
		error_set(err, 0, "the layer's file \"%s\" is damaged", name);
	return message;
}
