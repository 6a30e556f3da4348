/* The pool's record of one server: how to dial it, and what is known about it. Counted: it lasts
 * as long as it has a connection. Only the pool includes this. */
#ifndef SANDGATE_PROXY_ORIGIN_H
#define SANDGATE_PROXY_ORIGIN_H

#include "proxy/pool.h"

enum http2_support {
    HTTP2_UNTRIED,
    HTTP2_SPOKEN,
    HTTP2_NOT_SPOKEN
};

struct origin {
    struct table_entry entry;
    struct pool *pool;
    struct tenant *owner; /* of a direct origin */
    struct link owner_link;
    struct dial_target dial;
    struct link idle_http1, idle_http2; /* the most recently used is last */
    struct link shared;                 /* HTTP/2 connections for all tenants that can take more */
    size_t uses;
    size_t streams_per_connection; /* as last seen over HTTP/2 */
    enum http2_support http2;
    bool is_trying_http2;
    size_t key_size;
    char key[];
};

/* Held for the caller. NULL when memory has run out. */
struct origin *origin_get(struct pool *pool, const struct destination *destination);
void origin_release(struct origin *origin);

#endif
