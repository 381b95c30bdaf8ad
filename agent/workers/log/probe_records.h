/* Stores what a probe reports. */
#pragma once

#include "workers/log/recorder.h"

/* Appends the records after every event so far. `*position` gets the place just before them. */
int probe_records_append(struct tracked *sandbox, const Bailiff__ProbeRequest *request,
			 struct log_position *position, struct error *err);
