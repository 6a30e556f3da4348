/* Passes heads on, changed only where they have to be: the client's to the next hop, and back. */
#ifndef SANDGATE_PROXY_FORWARD_H
#define SANDGATE_PROXY_FORWARD_H

#include "http/server.h"
#include "proxy/target.h"

struct forwarding {
    const struct head *request;
    const struct http_peer *peer;
    const struct target *target;
    const struct route *route; /* NULL for the control plane */
    const struct proxy_options *options;
};

void forward_send_head(struct stream *upstream, const struct forwarding *forwarding, bool end);
void forward_send_reply(struct stream *client, const struct routed_request *routed,
                        const struct head *reply, bool end);

#endif
