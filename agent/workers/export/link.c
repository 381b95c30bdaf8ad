#include "workers/export/link.h"

#include <sys/socket.h>

#include "base/text.h"
#include "event.pb-c.h"
#include "event/fields.h"

void link_notice(int link, enum action action, const char *subject, uint64_t count,
		 const char *detail)
{
	uint8_t message[LINK_MESSAGE_LIMIT] = { LINK_NOTICE };
	/* Escape the detail, since it may quote a collector's answer. */
	AUTO_FREE char *inert = text_inert(detail);
	Bailiff__Event event = agent_record(action, subject, count, inert);

	warn("%s: %s", subject, detail);
	if (bailiff__event__get_packed_size(&event) >= sizeof(message))
		event.detail = "";
	if (link >= 0)
		send(link, message, 1 + bailiff__event__pack(&event, message + 1), MSG_NOSIGNAL);
}
