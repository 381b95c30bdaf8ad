/* A webhook's message, as a body for one of Slack's incoming webhooks. */
#pragma once

#include "base/json.h"

/* Takes what webhook_message_json() gives. */
json_t *slack_json(const json_t *message);
