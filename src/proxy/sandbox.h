/* One run of a sandbox, as one worker uses it. It pins the route, and lasts as long as it has
 * exchanges or connections of its own. */
#ifndef SANDGATE_PROXY_SANDBOX_H
#define SANDGATE_PROXY_SANDBOX_H

#include "proxy/pool.h"
#include "proxy/usage.h"
#include "routes/cache.h"

struct sandbox {
    struct route_pin pin;
    struct tenant tenant;
    struct usage *usage;
    struct link exchanges;
    uint32_t exchange_count;
    uint32_t awaiting_count; /* small requests that have no reply yet */
    /* Until when it counts as having many small requests, and as sending large replies. */
    uint64_t crowded_until, bulky_until;
};

/* Adds an exchange to the run that the entry describes, and says how many the process now has in
 * flight for that sandbox. Without an entry the exchange has a run of its own, which nothing
 * ends. NULL when memory has run out. */
struct sandbox *sandbox_enter(struct route_entry *entry, struct slice id,
                              struct link *exchange_link, uint32_t *in_flight);
void sandbox_leave(struct sandbox *sandbox, struct link *exchange_link);

/* When connections or memory run short, the sandboxes that hold the most get no new requests. */
bool sandbox_has_had_its_share(const struct sandbox *sandbox);
/* When memory is spent, a sandbox that holds a large part of it loses streams that have stalled. */
bool sandbox_must_give_back(const struct sandbox *sandbox);

#endif
