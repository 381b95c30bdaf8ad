/* resolve NAME: prints how many milliseconds the C library took. Built with musl's too. */
#include <netdb.h>
#include <stdio.h>
#include <time.h>

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
	struct addrinfo *found;
	long began = now_ms();

	if (argc != 2 || getaddrinfo(argv[1], NULL, NULL, &found) != 0)
		return 1;
	printf("%ld\n", now_ms() - began);
	return 0;
}
