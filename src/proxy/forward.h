/* Writes the head that the next hop gets: the client's, changed only where it has to be. */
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

#endif
