/* What cache.c, which keeps routes fresh, shares with pin.c, which follows the runs that are in
 * use. Nothing outside routes/ includes this. */
#ifndef SANDGATE_ROUTES_CACHE_PRIVATE_H
#define SANDGATE_ROUTES_CACHE_PRIVATE_H

#include "base/table.h"
#include "net/timer.h"
#include "routes/feed.h"

struct run;

/* There is one for each cached route on each worker, so every byte counts. */
struct route_entry {
    struct table_entry in_table;
    struct route *route; /* NULL once it is known to be absent */
    struct run *runs;    /* those that are pinned */
    uint64_t read_at;
    uint32_t ttl_ms; /* from read_at */
    uint32_t epoch, generation;
    uint32_t troubled_at; /* the low bits of the clock, at the last doubt or failed read */
    uint8_t id_size;
    bool changed : 1; /* since it was read: it must not be served, even in an outage */
    bool doubted : 1;
    bool failed : 1; /* the last read of it gave no verdict */
    bool refreshing : 1;
    bool used : 1; /* since eviction last came by */
    char id[];
};

struct route_cache {
    struct route_options options;
    struct feed *feed;
    struct table entries;
    struct route_entry *eviction_hand, *sweeping_hand;
    struct timer sweep;
    size_t waiting;
    size_t refreshes; /* reads that nobody waits for */

    struct store_status status;
    uint64_t watched_until; /* 0 without notices */
    uint64_t outage_since;  /* 0 while the store is well */
    uint64_t failed_at;

    struct link runs, due_runs; /* the latter wait for room to refresh their routes */
};

/* When the entry should next be read for the sake of its runs. */
uint64_t entry_refresh_time(const struct route_cache *cache, const struct route_entry *entry);
/* Reads it again in the background. False when there is no room for that now. */
bool entry_refresh(struct route_cache *cache, struct route_entry *entry);

/* The cache of the calling thread, which route_pin() is not told. */
void runs_use_cache(struct route_cache *cache);
/* Call before entry->route is replaced by this, which may be NULL. */
void runs_follow(struct route_entry *entry, const struct route *route);
/* The entry has changed in any way: looks at its runs again. May call their pins' events. */
void runs_review(struct route_entry *entry);
/* The same for every run, but from the loop. */
void runs_review_all_soon(struct route_cache *cache);
/* There may be room for refreshes again. */
void runs_refresh_due(struct route_cache *cache);

#endif
