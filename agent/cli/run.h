/* `run` and `start` take the same options, and differ only in having a command. */
#pragma once

#include "cli/policy_options.h"

#define RUN_HELP                                                                                   \
	POLICY_HELP                                                                                \
	"  --name NAME          what to call the sandbox\n"                                        \
	"  --label NAME=VALUE   record this with it\n"                                             \
	"  --user USER[:GROUP]  run as this user (default: whoever ran sudo)\n"                    \
	"  --env NAME=VALUE     give the workload this variable, whose value is never recorded\n"  \
	"  --workspace KIND     direct (the default), keep or discard\n"                           \
	"  --timeout DURATION   kill it after this long, such as 90s or 10m\n"                     \
	"  --memory SIZE        limit its memory, such as 2G or none (default: 80% of the "        \
	"host's)\n"                                                                                \
	"  --audit              record what would be denied, and allow it\n"                       \
	"  --fail-on-deny       exit with 123 in place of 0 if anything was denied or lost\n"      \
	"  --on-deny ACTION     at the first denial: continue (the default), kill or freeze\n"     \
	"  --show-denials       print each new denial as it happens\n"                             \
	"  --probe              test the sandbox's boundary first, and start only if it holds\n"   \
	"  --no-probe           do not test it, even if it is the first under its policy\n"        \
	"  --attest             record the digests of its inputs and outputs, for `attest`\n"      \
	"  --result FILE        write the status, denials, resource use and changed files as "     \
	"JSON\n"

int run_or_start(const struct command *self, int argc, char **argv, bool with_command);
