/* The one thread that reads routes from the store and hears of their changes, for all workers;
 * and the life cycle of the caches that it feeds. */
#ifndef SANDGATE_ROUTES_LOOKUP_H
#define SANDGATE_ROUTES_LOOKUP_H

#include "routes/cache.h"
#include "routes/format.h"
#include "routes/options.h"

struct lookup_thread;

/* Starts the thread, which inherits the caller's signal mask, and does not wait for the store.
 * format, and all that options points to, must outlive it. NULL on failure. */
struct lookup_thread *lookup_thread_start(const struct store_options *options,
                                          const struct route_format *format, struct error *error);
/* After every cache has been closed. Accepts NULL. */
void lookup_thread_stop(struct lookup_thread *thread);

/* Acts as a change notice for this key, and waits until that is in every worker's mailbox.
 * Returns how many those are. Not from a worker. */
size_t lookup_thread_forget(struct lookup_thread *thread, struct slice key);

struct lookup_health {
    bool ever_reached; /* stays true through an outage */
    bool reachable;
    enum notice_mode notices;
    struct error trouble; /* why the store was last out of reach */
};

/* From any thread. */
struct lookup_health lookup_thread_health(struct lookup_thread *thread);

/* The calling thread's cache: it has at most one, and its loop must be open. options is copied.
 * NULL when memory or descriptors have run out. */
struct route_cache *route_cache_open(struct lookup_thread *thread,
                                     const struct route_options *options);
/* Applies reloaded options. */
void route_cache_configure(struct route_cache *cache, const struct route_options *options);
/* Once nothing waits and nothing is pinned, and before the loop closes. Accepts NULL. */
void route_cache_close(struct route_cache *cache);

#endif
