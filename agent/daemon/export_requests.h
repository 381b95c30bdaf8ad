/* What the export worker may ask of the agent: the files and the port that the settings name. */
#pragma once

#include "daemon/worker_process.h"
#include "settings/export.h"

struct export_access {
	const struct export_settings *settings;
	const Bailiff__Setup *setup;
};

/* A request_handler, whose context is a struct export_access. */
int export_request_serve(void *context, const Bailiff__WorkerRequest *request, int channel,
			 struct error *err);
