/* Guesses the port for a denied DNS lookup, which has none, from the command that made it. */
#pragma once

/*
 * The port that a command line gives for the host `name`, or 0. It may follow the name after ":",
 * "/" or a space, or be the usual one of a URL's scheme. The last mention that has one counts.
 */
unsigned port_in_command(const char *line, const char *name);
