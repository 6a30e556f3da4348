/* Keeps our cookie from sandboxes, and sandboxes' cookies from one another. */
#ifndef SANDGATE_PROXY_COOKIES_H
#define SANDGATE_PROXY_COOKIES_H

#include "base/buffer.h"
#include "http/stream.h"

/* The value of our cookie; empty when the request has none. */
struct slice cookies_find_pass(const struct head *request);
/* Takes our cookie out. The head's new text is written to space, which must be empty. */
void cookies_strip_pass(struct head *request, struct buffer *space);

/* Sends the reply's head without any attempt to set our cookie; and, unless they may be shared,
 * with each cookie kept to the host that set it. */
void cookies_send_reply(struct stream *client, const struct head *reply, struct slice authority,
                        bool may_be_shared, bool end);

#endif
