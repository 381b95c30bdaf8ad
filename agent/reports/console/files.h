/* The files that are built in: those of pages/, and the sign-in page, which sign-in/ makes up. */
#pragma once

#include <event2/http.h>

/* Answers with the file that `path` leads to, or with 404. */
void files_reply(struct evhttp_request *request, const char *path);
/* Answers with 401, and a page that finds or asks for the token and then loads its address again.
 */
void files_reply_sign_in(struct evhttp_request *request);
