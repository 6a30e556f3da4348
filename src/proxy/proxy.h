/* One worker's proxy: the HTTP service that relays requests to sandboxes. It owns its exchanges and
 * upstream connections, and borrows the route cache and the options. */
#ifndef SANDGATE_PROXY_PROXY_H
#define SANDGATE_PROXY_PROXY_H

#include "http/server.h"
#include "proxy/options.h"
#include "routes/cache.h"

struct proxy;

/* Its owner is the proxy. */
extern const struct http_service proxy_service;

/* NULL when memory has run out. */
struct proxy *proxy_new(struct route_cache *routes, const struct proxy_options *options);
/* The old options are not used again. */
void proxy_configure(struct proxy *proxy, const struct proxy_options *options);
/* The streams that its HTTP servers cut from now on were ended by us, not by their clients. */
void proxy_note_stop(struct proxy *proxy);
/* Free its HTTP servers first, and its route cache afterwards. Accepts NULL. */
void proxy_free(struct proxy *proxy);

#endif
