/* A worker's view of the routing table. A hit takes no lock. Everything here happens on the
 * worker's thread, and no function calls back before it has returned. */
#ifndef SANDGATE_ROUTES_CACHE_H
#define SANDGATE_ROUTES_CACHE_H

#include "base/list.h"
#include "routes/route.h"

struct route_cache;
/* A sandbox's place in the cache. Valid until the caller returns to the loop. */
struct route_entry;

enum lookup {
    LOOKUP_FOUND,
    LOOKUP_PENDING,
    LOOKUP_NOT_FOUND,
    LOOKUP_UNAVAILABLE, /* the store is down or late */
    LOOKUP_UNREADABLE,  /* the record is not valid */
    LOOKUP_OVERLOADED,  /* too many lookups wait, or memory has run out */
};

/* Embedded in the caller, who zeroes it and sets done. */
struct route_waiter {
    struct link link;
    /* entry is NULL unless the route was found. */
    void (*done)(struct route_waiter *waiter, enum lookup result, struct route_entry *entry);
};

/* After LOOKUP_PENDING, done is called once, within the lookup timeout, unless cancelled. */
enum lookup route_cache_find(struct route_cache *cache, struct slice id,
                             struct route_waiter *waiter, struct route_entry **entry);
/* Zero it. */
struct route_prefetch {
    uint64_t hash;
    unsigned step;
};

/* In a large cache a find waits for memory three times in a row. Each call starts one of those
 * loads, so that a batch of requests waits for them together. False when none is left to start. */
bool route_cache_prefetch(const struct route_cache *cache, struct slice id,
                          struct route_prefetch *prefetch);
/* Harmless when the waiter is not waiting. */
void route_cache_cancel(struct route_cache *cache, struct route_waiter *waiter);
/* The cached route led nowhere: have the next find read it again. The rate of such reads is
 * bounded, and a route that may be served through an outage still is. */
void route_cache_doubt(struct route_cache *cache, struct slice id);

const struct route *route_entry_route(const struct route_entry *entry);

/* Says that one run of a sandbox is in use, so that its route stays cached and checked. A run ends
 * when its route is deleted, or when its execution, address, owner or token changes.
 * Embedded in the caller, who zeroes it and sets events. */
struct route_pin {
    const struct route_pin_events *events;
    void *state; /* the cache's own */
};

/* Both may unpin. */
struct route_pin_events {
    /* The run has ended or is paused, or its key vanished with the store's data. */
    void (*on_superseded)(struct route_pin *pin);
    /* The run ended a grace period ago, and has not come back. */
    void (*on_gone)(struct route_pin *pin);
};

/* A pin on the run that the entry's route describes; NULL when there is none. */
struct route_pin *route_entry_pin(const struct route_entry *entry);
/* Pins that run. False when memory has run out. */
bool route_pin(struct route_entry *entry, struct route_pin *pin);
/* The latest route of its run; NULL if it pins none. Valid until the caller returns to the loop. */
const struct route *route_pinned(const struct route_pin *pin);
void route_unpin(struct route_pin *pin);

#endif
