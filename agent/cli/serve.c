/* Executes bailiff-console, where serving.c parses the options. */
#include "cli/console.h"
#include "cli/serving.h"

const struct command serve_command = {
	.name = "serve",
	.summary = "Serve a read-only console for a browser, over one or more logs",
	.usage = "[--listen ADDRESS:PORT] [--state-dir DIR]... [OPTION]...",
	.help = "  --listen ADDRESS:PORT  the default is " SERVE_DEFAULT_ADDRESS
		"; the port 0 is any free one\n"
		"  --allow-host NAME      also answer under this name, such as a reverse proxy's\n"
		"  --token-file FILE      take the token from here, instead of making and printing "
		"one\n"
		"\n"
		"Repeat --state-dir for the logs of many hosts.\n",
	.main = cli_run_in_console,
	.many_hosts = true,
};
