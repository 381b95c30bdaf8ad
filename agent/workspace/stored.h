/* Files that hold one protobuf message each. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/error.h"

/* Replaces the file atomically. With `durable`, it waits for the disk. */
int stored_write(int dir, const char *name, const ProtobufCMessage *message, bool durable,
		 struct error *err);
/* Returns the message, or NULL. The code is ENOENT if there is no such file. */
void *stored_read(int dir, const char *name, const ProtobufCMessageDescriptor *type,
		  struct error *err);
