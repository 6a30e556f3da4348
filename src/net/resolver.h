/* Host names to addresses, without blocking. Each thread asks once for a name however many wait
 * for it, and remembers the answer for a few seconds. */
#ifndef SANDGATE_NET_RESOLVER_H
#define SANDGATE_NET_RESOLVER_H

#include "base/address.h"
#include "base/list.h"

enum {
    RESOLVED_MAX = 8
};

struct resolved {
    size_t count; /* 0 when the name does not resolve */
    struct address addresses[RESOLVED_MAX];
};

/* Embedded in the caller, who sets done. To stop waiting, remove the link. */
struct resolver_waiter {
    struct link link;
    void (*done)(struct resolver_waiter *waiter, const struct resolved *resolved);
};

/* Asks this server instead of those in resolv.conf. Call it before any thread starts. */
void resolver_use_server(const struct address *server);
/* True when *resolved holds the answer already. Otherwise done() is called later. */
bool resolver_lookup(const char *host, struct resolved *resolved, struct resolver_waiter *waiter);

/* For the loop. */
void resolver_close(void);

#endif
