/* The warnings of an agent that was started on demand, which has no terminal and no journal. */
#pragma once

#include "base/file.h"

#define MESSAGES_FILE RUN_DIR "/agent.log"

/* Returns a descriptor that is to become stderr. */
int messages_open(struct error *err);
/* If the file is full, moves its text to MESSAGES_FILE.old. */
void messages_trim(void);
