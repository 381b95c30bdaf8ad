/* The records of a sandbox's start and of each reload, with their secrets masked. */
#pragma once

#include "workers/log/recorder.h"

/* Both mask secrets in `given`, in place. A start that is in the log already is not added again. */
int policy_record_start(struct recorder *recorder, Bailiff__PolicyRecord *given,
			struct log_position *position, struct error *err);
int policy_record_reload(struct recorder *recorder, Bailiff__PolicyRecord *given,
			 struct error *err);
