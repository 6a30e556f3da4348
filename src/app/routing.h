/* The process's routing table: the store that the settings choose, and the thread that reads it. */
#ifndef SANDGATE_APP_ROUTING_H
#define SANDGATE_APP_ROUTING_H

#include "app/settings.h"
#include "routes/lookup.h"

/* It points into itself, so it must not move. */
struct routing {
    struct store_options store;
    struct route_format format;
    struct lookup_thread *lookups;
};

/* Fills a zeroed one, which must be closed even after a failure, and borrows the settings. Call it
 * before any other thread starts. Does not wait for Redis. */
bool routing_open(struct routing *routing, const struct settings *settings, void *platform_state,
                  struct error *error);
/* After every cache and store handle has been closed. May be repeated. */
void routing_close(struct routing *routing);

#endif
