/* Stores what a probe reports. */
#pragma once

#include "workers/log/recorder.h"

/* They follow every event so far. `*position` is before them. */
int probe_records_append(struct tracked *sandbox, const Bailiff__ProbeRequest *request,
			 struct log_position *position, struct error *err);
