/* Finds a container engine's programs. */
#pragma once

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/*
 * Returns the path of a program, or NULL. Podman calls `kill` and `delete` with no PATH, and they
 * must find the runtime that `create` did. Docker's PATH has bailiff itself as runc.
 */
char *find_program(const char *name);
