/* The control socket's framing; schemas/control.proto has the messages. */
#pragma once

#include "base/file.h"
#include "base/memory.h"
#include "control.pb-c.h"

#define CONTROL_SOCKET RUN_DIR "/control"
/* Held by the agent for as long as it lives. */
#define AGENT_LOCK RUN_DIR "/agent.lock"
/* Held by whoever is starting or removing one. */
#define START_LOCK RUN_DIR "/start.lock"

/* On a slow host the kernel takes many seconds to verify the programs. */
#define START_NOTICE_SECONDS 90

#define CONTROL_HEADER_SIZE 4
#define CONTROL_SIZE_LIMIT (96u << 20)
#define SANDBOX_NAME_LIMIT 64

static inline void request_free(Bailiff__Request *request)
{
	bailiff__request__free_unpacked(request, NULL);
}

static inline void response_free(Bailiff__Response *response)
{
	bailiff__response__free_unpacked(response, NULL);
}

DEFINE_AUTO(Bailiff__Request, request_free)
DEFINE_AUTO(Bailiff__Response, response_free)

/* The message with its header. The caller frees it. */
uint8_t *control_pack(const ProtobufCMessage *message, size_t *size);
/* The size of the message that follows the header. */
int control_size(const uint8_t header[CONTROL_HEADER_SIZE], size_t *size, struct error *err);
/* Unpacks a request, and checks what the agent relies on. */
int control_parse_request(const uint8_t *bytes, size_t size, Bailiff__Request **out,
			  struct error *err);

int sandbox_name_check(const char *name, struct error *err);
/* A name that passes, from any text but an empty one. The caller frees it. */
char *sandbox_name_from(const char *text);

/* Returns a descriptor that holds the lock. The code is ETIMEDOUT if the time runs out. */
int control_lock(const char *path, unsigned wait_ms, struct error *err);
