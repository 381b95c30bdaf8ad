#include "workers/export/link.h"

#include <sys/socket.h>

#include "event/fields.h"
#include "base/text.h"
#include "event.pb-c.h"

void link_notice(int link, const char *action, const char *subject, uint64_t count,
		 const char *detail)
{
	uint8_t message[LINK_MESSAGE_LIMIT] = { LINK_NOTICE };
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	/* It may quote a collector. */
	AUTO_FREE char *inert = text_inert(detail);

	warn("%s: %s", subject, detail);
	event.type = "agent";
	event.action = (char *)action;
	event.target = field_of(subject);
	event.count = count;
	event.detail = inert;
	if (bailiff__event__get_packed_size(&event) >= sizeof(message))
		event.detail = "";
	if (link >= 0)
		send(link, message, 1 + bailiff__event__pack(&event, message + 1), MSG_NOSIGNAL);
}
