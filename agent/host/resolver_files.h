/* A workload's /etc/resolv.conf and /etc/hosts, read as its C library would read them. */
#pragma once

#include <sys/socket.h>

#include "base/memory.h"
#include "bpf/include/endpoint.h"

#define RESOLVER_LIMIT 3
#define SEARCH_LIMIT 32
#define HOSTS_SIZE_LIMIT (16u << 20)

struct name_config {
	struct strings resolvers, search;
	char *hosts;
};

/* Each descriptor is -1 for a file that is missing. */
int name_config_read(int resolv_conf, int hosts, struct name_config *out, struct error *err);
/* Reads the files beneath `root`, and lets no symlink lead out of it. */
int name_config_read_root(const char *root, struct name_config *out, struct error *err);
void name_config_clear(struct name_config *config);

/* Parses resolv.conf. If it names no resolver, the one on loopback is used. */
void resolv_conf_parse(const char *text, struct name_config *config);
/* Returns the address's size, or 0 if `text` is not one. */
socklen_t resolver_address(const char *text, struct sockaddr_storage *out);

typedef void host_handler(void *context, const char *name, const struct endpoint *address);
void hosts_parse(const char *text, host_handler *handler, void *context);
