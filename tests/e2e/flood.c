/*
 * flood ROUNDS OPERATION...: does each operation once a round, and stops at a wrong result.
 * An operation that ends in + has a new target or argument each time.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NXDOMAIN 3

static char *self;

/* Nothing can be made there, so the kernel's own answer would do no harm. */
static bool deny(unsigned number)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/fs/flood-%u", number);
	return open(path, O_WRONLY | O_CREAT, 0600) < 0 && errno == EACCES;
}

static int start(char *program, unsigned number)
{
	char word[16];
	int error, status;
	pid_t child;

	snprintf(word, sizeof(word), "%u", number);
	error = posix_spawn(&child, program, NULL, NULL, (char *[]){ program, word, NULL }, NULL);
	return error ? error : waitpid(child, &status, 0) != child || status;
}

static bool execute(unsigned number)
{
	return start(self, number) == 0;
}

static bool refused_exec(unsigned number)
{
	return start("/usr/bin/false", number) == EACCES;
}

/* Returns -1 only if the connection is refused at once. */
static int dial(int type, uint16_t port)
{
	struct sockaddr_in peer = { AF_INET, htons(port), .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, type, 0);

	return connect(fd, (void *)&peer, sizeof(peer)) < 0 && errno != EINPROGRESS ? -1 : fd;
}

/* The tests listen there. It has no new targets. */
static bool connection(unsigned number)
{
	return !number && close(dial(SOCK_STREAM | SOCK_NONBLOCK, 9)) == 0;
}

static bool lookup(unsigned number)
{
	static int fd;
	unsigned char query[64] = { 0, 7, 1, 0, 0, 1 }, reply[512];
	int size = 12 + sprintf((char *)query + 12, "\011n%08u\004test", number) + 1;

	query[size + 1] = query[size + 3] = 1; /* A, IN */
	fd = fd ? fd : dial(SOCK_DGRAM, 53);
	return send(fd, query, size + 4, 0) > 0 && recv(fd, reply, sizeof(reply), 0) > 3 &&
	       (reply[3] & 15) == NXDOMAIN;
}

static bool perform(const char *word, unsigned round)
{
	static const struct {
		const char *name;
		bool (*perform)(unsigned);
	} operations[] = {
		{ "deny", deny },          { "exec", execute },  { "refused-exec", refused_exec },
		{ "connect", connection }, { "lookup", lookup },
	};
	size_t length = strcspn(word, "+");

	for (size_t i = 0; i < sizeof(operations) / sizeof(*operations); i++)
		if (strncmp(word, operations[i].name, length) == 0)
			return operations[i].perform(word[length] ? round : 0);
	return false;
}

int main(int argc, char **argv)
{
	unsigned rounds = argc > 2 ? strtoul(argv[1], NULL, 10) : 0;

	self = argv[0];
	for (unsigned round = 1; round <= rounds; round++)
		for (int i = 2; i < argc; i++)
			if (!perform(argv[i], round)) {
				fprintf(stderr, "%s, round %u: %m\n", argv[i], round);
				return 1;
			}
	return 0;
}
