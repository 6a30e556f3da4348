/* One worker's upstream connections: it dials them, opens streams on them, and keeps them for
 * reuse. It owns every connection; a stream that it hands out belongs to the caller.
 *
 * Who may share what: an idle connection to a node passes to any tenant. A connection straight to
 * a sandbox belongs to one tenant, because addresses are reused. An HTTP/2 connection carries one
 * tenant at a time, unless the request allows otherwise. */
#ifndef SANDGATE_PROXY_POOL_H
#define SANDGATE_PROXY_POOL_H

#include "base/list.h"
#include "base/table.h"
#include "http/stream.h"
#include "net/dial.h"

struct pool {
    struct table origins;
    struct link upstreams;
    uint64_t idle_timeout_ms;
};

/* One run of one sandbox, embedded in whatever stands for it. Zero it and set on_unused. */
struct tenant {
    struct link origins;     /* that are its alone */
    struct link multiplexed; /* its HTTP/2 connections that can take more */
    uint32_t uses;
    bool retired;
    void (*on_unused)(struct tenant *tenant);
};

enum carrier {
    CARRY_HTTP1,
    CARRY_HTTP2,
    CARRY_HTTP2_SHARED,
    /* HTTP/2 if a connection is ready. Otherwise HTTP/1.1, while one is tried on the side. */
    CARRY_HTTP2_IF_READY,
    CARRY_TCP,
};

struct destination {
    struct dial_target dial;
    struct tenant *tenant; /* NULL for a server that is no sandbox's, with CARRY_HTTP1 */
    bool is_direct;
    enum carrier carrier;
    bool wants_new_connection;
};

/* Embedded in the caller, who zeroes it and sets done. */
struct pool_waiter {
    struct link link;
    struct upstream *upstream;
    /* With the stream, or with NULL and why. */
    void (*done)(struct pool_waiter *waiter, struct stream *stream, enum dial_failure failure,
                 const char *detail);
};

void pool_init(struct pool *pool);
/* No stream or waiter may be left. */
void pool_close(struct pool *pool);

/* Sets *stream if a connection is at hand. Otherwise sets it to NULL, and calls done later.
 * False when connections or memory have run out. */
bool pool_open(struct pool *pool, const struct destination *destination, struct pool_waiter *waiter,
               struct stream **stream);
/* Harmless when the waiter is not waiting. */
void pool_cancel(struct pool_waiter *waiter);

static inline void tenant_hold(struct tenant *tenant)
{
    tenant->uses++;
}

/* These two may call on_unused. */
void tenant_release(struct tenant *tenant);
/* Closes its direct connections as they become idle, for as long as `retired` stays set. */
void tenant_retire(struct tenant *tenant);

#endif
