/* Only routes that exist are cached, so unknown IDs cannot push them out. Each request that misses
 * puts its own question, and the lookup thread merges them. */
#include <stdlib.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/invariant.h"
#include "base/metric.h"
#include "routes/cache_private.h"

enum {
    /* Fewer routes than this stay in the CPU's own cache. */
    PREFETCH_FROM = 4096,
    CACHE_LINE = 64,
    REFRESHES_MAX = 1024,
    /* A route that is stale as soon as it arrives must not make us spin. */
    REFRESH_PAUSE_MS = 10,
    /* The least time between reads of one route that are caused by doubts or failures. */
    TROUBLE_PAUSE_MS = 100,
    EVICTION_STEPS = 64,
    SWEEP_MS = 1000,
    SWEEPS_PER_ROUND = 64,
};

enum outcome {
    HIT,
    MISS,
    HIT_IN_OUTAGE
};

static const char *const outcomes[] = {
    [HIT] = "hit", [MISS] = "miss", [HIT_IN_OUTAGE] = "outage"
};

METRIC(finds, "sandgate_route_cache_lookups_total", METRIC_COUNTER,
       "Routes asked of the cache: fresh, missing, or served because the store is down.",
       METRIC_LABEL("result", outcomes));
METRIC(evictions, "sandgate_route_cache_evictions_total", METRIC_COUNTER,
       "Routes dropped because a worker's cache was full.");
METRIC(cached, "sandgate_route_cache_entries", METRIC_GAUGE, "Cached routes, over all workers.");
METRIC(waiting, "sandgate_route_lookups_waiting", METRIC_GAUGE, "Lookups that wait for the store.");

struct fetch {
    struct question question;
    struct route_cache *cache;
    struct link waiter; /* empty for a refresh, and once the waiter has left */
    struct timer deadline;
    bool is_refresh;
    char id[];
};

static struct route_entry *entry_at(const struct table_entry *in_table)
{
    return in_table == NULL ? NULL : CONTAINER_OF(in_table, struct route_entry, in_table);
}

static struct slice id_of(const struct table_entry *in_table)
{
    return (struct slice){ entry_at(in_table)->id, entry_at(in_table)->id_size };
}

static struct route_entry *find_entry(const struct route_cache *cache, struct slice id)
{
    return entry_at(table_find(&cache->entries, id));
}

const struct route *route_entry_route(const struct route_entry *entry)
{
    return entry->route;
}

static uint64_t max_age(const struct route_cache *cache)
{
    return clock_now() < cache->watched_until
               ? cache->options.max_age_ms
               : size_min(cache->options.max_age_unwatched_ms, cache->options.max_age_ms);
}

/* Until when it may be served without asking the store; 0 if not at all. */
static uint64_t fresh_until(const struct route_cache *cache, const struct route_entry *entry)
{
    if (entry->changed || entry->epoch != cache->status.epoch)
        return 0;
    return entry->read_at + size_min(max_age(cache), entry->ttl_ms);
}

static bool was_troubled_lately(const struct route_entry *entry)
{
    return (uint32_t)((uint32_t)clock_now() - entry->troubled_at) < TROUBLE_PAUSE_MS;
}

uint64_t entry_refresh_time(const struct route_cache *cache, const struct route_entry *entry)
{
    if (!entry->failed)
        return size_max(fresh_until(cache, entry), entry->read_at + REFRESH_PAUSE_MS);
    uint32_t since = (uint32_t)clock_now() - entry->troubled_at;

    return clock_now() + size_minus(STORE_HEARTBEAT_MS, since);
}

/* Could it be served if the store failed now? */
static bool is_fallback(const struct route_cache *cache, const struct route_entry *entry)
{
    const struct route_options *options = &cache->options;

    return entry->route != NULL && !entry->changed &&
           (route_node_port(entry->route) != 0 || options->outage_serve_direct) &&
           clock_now() < entry->read_at + size_min(options->max_age_ms + options->outage_grace_ms,
                                                   entry->ttl_ms);
}

static bool serves_in_outage(const struct route_cache *cache, const struct route_entry *entry)
{
    return cache->outage_since != 0 &&
           clock_now() < cache->outage_since + cache->options.outage_grace_ms &&
           is_fallback(cache, entry);
}

static void note_failure(struct route_cache *cache)
{
    cache->failed_at = clock_now();
    if (cache->outage_since == 0)
        cache->outage_since = clock_now();
}

static void remove_entry(struct route_cache *cache, struct route_entry *entry)
{
    if (cache->eviction_hand == entry)
        cache->eviction_hand = entry_at(table_next(&cache->entries, &entry->in_table));
    if (cache->sweeping_hand == entry)
        cache->sweeping_hand = entry_at(table_next(&cache->entries, &entry->in_table));
    table_remove(&cache->entries, &entry->in_table);
    metric_add(&cached, 0, -1);
    route_release(entry->route);
    free(entry);
}

/* The entry under a hand that circles the table, which must not be empty; moves the hand on. */
static struct route_entry *turn_hand(struct route_cache *cache, struct route_entry **hand)
{
    struct route_entry *entry = *hand != NULL ? *hand : entry_at(table_next(&cache->entries, NULL));

    *hand = entry_at(table_next(&cache->entries, &entry->in_table));
    return entry;
}

/* By second chance, which spares a hit the upkeep of a list. False if all that it met are in use.
 */
static bool evict_one(struct route_cache *cache)
{
    struct route_entry *victim = NULL;

    for (int step = 0; step < EVICTION_STEPS; step++) {
        struct route_entry *entry = turn_hand(cache, &cache->eviction_hand);

        if (entry->runs != NULL)
            continue;
        victim = entry;
        if (!entry->used)
            break;
        entry->used = false;
    }
    if (victim == NULL)
        return false;
    remove_entry(cache, victim);
    metric_add(&evictions, 0, 1);
    return true;
}

/* Gives back the memory of routes that could never be served again. */
static void on_sweep(struct timer *timer)
{
    struct route_cache *cache = CONTAINER_OF(timer, struct route_cache, sweep);
    size_t count = cache->entries.count;

    for (size_t left = size_min(count, count / SWEEPS_PER_ROUND + SWEEPS_PER_ROUND); left > 0;
         left--) {
        struct route_entry *entry = turn_hand(cache, &cache->sweeping_hand);

        if (entry->runs == NULL && clock_now() >= fresh_until(cache, entry) &&
            !is_fallback(cache, entry))
            remove_entry(cache, entry);
    }
    timer_start(timer, SWEEP_MS);
}

/* NULL when memory has run out. */
static struct route_entry *add_entry(struct route_cache *cache, struct slice id)
{
    while (cache->entries.count >= size_max(cache->options.max_cached_routes, 1) &&
           evict_one(cache))
        continue;
    size_t size = size_max(offsetof(struct route_entry, id) + id.size, sizeof(struct route_entry));
    struct route_entry *entry = malloc(size);

    if (entry == NULL)
        return NULL;
    *entry = (struct route_entry){ .id_size = (uint8_t)id.size,
                                   .troubled_at = (uint32_t)clock_now() - TROUBLE_PAUSE_MS };
    slice_copy(entry->id, id);
    if (!table_add(&cache->entries, &entry->in_table)) {
        free(entry);
        return NULL;
    }
    metric_add(&cached, 0, 1);
    return entry;
}

/* Takes the answer's route. */
static void fill(struct route_entry *entry, const struct answer *answer)
{
    runs_follow(entry, answer->route);
    route_release(entry->route);
    entry->route = answer->route;
    entry->read_at = answer->read_at;
    entry->ttl_ms =
        answer->ttl_ms == 0 ? UINT32_MAX : (uint32_t)size_min(answer->ttl_ms, UINT32_MAX);
    entry->epoch = answer->epoch;
    entry->generation = answer->generation;
    entry->changed = answer->overtaken;
    entry->doubted = entry->failed = false;
}

/* Tells the waiter, if there still is one. Without a verdict, what we hold may have to do. */
static void tell(struct fetch *fetch, enum lookup result, struct route_entry *entry)
{
    struct route_cache *cache = fetch->cache;
    struct link *link = list_pop(&fetch->waiter);

    if (link == NULL)
        return;
    struct route_waiter *waiter = CONTAINER_OF(link, struct route_waiter, link);

    if (result == LOOKUP_UNAVAILABLE && entry != NULL && entry->route != NULL) {
        if (clock_now() < fresh_until(cache, entry)) {
            result = LOOKUP_FOUND;
        } else if (serves_in_outage(cache, entry)) {
            result = LOOKUP_FOUND;
            metric_add(&finds, HIT_IN_OUTAGE, 1);
        }
    }
    waiter->done(waiter, result, result == LOOKUP_FOUND ? entry : NULL);
}

static void on_deadline(struct timer *timer)
{
    struct fetch *fetch = CONTAINER_OF(timer, struct fetch, deadline);

    note_failure(fetch->cache);
    tell(fetch, LOOKUP_UNAVAILABLE, find_entry(fetch->cache, fetch->question.id));
}

static void apply(struct route_entry *entry, const struct answer *answer)
{
    if (answer->result == LOOKUP_FOUND || answer->result == LOOKUP_NOT_FOUND) {
        fill(entry, answer);
        return;
    }
    /* An unreadable record ends no run, but what it replaced must not be served. */
    entry->changed |= answer->result == LOOKUP_UNREADABLE;
    entry->failed = true;
    entry->troubled_at = (uint32_t)clock_now();
}

static void on_answer(void *owner, struct question *question)
{
    struct route_cache *cache = owner;
    struct fetch *fetch = CONTAINER_OF(question, struct fetch, question);
    struct answer *answer = &question->answer;
    struct route_entry *entry = find_entry(cache, question->id);

    timer_stop(&fetch->deadline);
    if (fetch->is_refresh)
        cache->refreshes--;
    else
        metric_set(&waiting, 0, (int64_t)--cache->waiting);
    if (answer->result == LOOKUP_UNAVAILABLE)
        note_failure(cache);
    else if (cache->status.reachable)
        cache->outage_since = 0;
    if (entry == NULL && answer->result == LOOKUP_FOUND &&
        (entry = add_entry(cache, question->id)) == NULL) {
        route_release(answer->route);
        answer->result = LOOKUP_OVERLOADED;
    }
    if (entry != NULL) {
        entry->refreshing &= !fetch->is_refresh;
        apply(entry, answer);
        runs_review(entry);
    }
    tell(fetch, answer->result, entry);
    block_free(fetch);
    runs_refresh_due(cache);
}

/* NULL when memory has run out. */
static struct fetch *start_fetch(struct route_cache *cache, struct slice id,
                                 const struct route_entry *entry)
{
    struct fetch *fetch = block_alloc(sizeof *fetch + id.size);

    if (fetch == NULL)
        return NULL;
    *fetch = (struct fetch){ .question.id = { fetch->id, id.size },
                             .question.is_in_use =
                                 entry != NULL && entry->runs != NULL && entry->route != NULL,
                             .cache = cache,
                             .deadline.fire = on_deadline };
    slice_copy(fetch->id, id);
    feed_ask(cache->feed, &fetch->question);
    return fetch;
}

bool entry_refresh(struct route_cache *cache, struct route_entry *entry)
{
    if (entry->refreshing)
        return true;
    struct fetch *fetch = cache->refreshes == REFRESHES_MAX
                              ? NULL
                              : start_fetch(cache, id_of(&entry->in_table), entry);

    if (fetch == NULL)
        return false;
    fetch->is_refresh = entry->refreshing = true;
    cache->refreshes++;
    return true;
}

static bool serve(struct route_cache *cache, struct route_entry *entry)
{
    uint64_t now = clock_now();
    bool wants_refresh = true;

    if (entry->route != NULL && !entry->doubted && now < fresh_until(cache, entry)) {
        /* A busy route is read again before anyone has to wait for it. */
        wants_refresh = now >= entry->read_at + max_age(cache) - max_age(cache) / 4;
        metric_add(&finds, HIT, 1);
    } else if (serves_in_outage(cache, entry)) {
        metric_add(&finds, HIT_IN_OUTAGE, 1);
    } else {
        return false;
    }
    if (wants_refresh && !(entry->failed && was_troubled_lately(entry)))
        entry_refresh(cache, entry);
    entry->used = true;
    return true;
}

enum lookup route_cache_find(struct route_cache *cache, struct slice id,
                             struct route_waiter *waiter, struct route_entry **entry)
{
    struct route_entry *known = find_entry(cache, id);

    *entry = known != NULL && serve(cache, known) ? known : NULL;
    if (*entry != NULL)
        return LOOKUP_FOUND;
    if (id.size == 0 || id.size > SANDBOX_ID_MAX)
        return LOOKUP_NOT_FOUND;
    metric_add(&finds, MISS, 1);
    /* A lookup counts until it is answered, so cancelling does not make room for a flood. */
    struct fetch *fetch =
        cache->waiting >= cache->options.max_waiting_lookups ? NULL : start_fetch(cache, id, known);

    if (fetch == NULL)
        return LOOKUP_OVERLOADED;
    metric_set(&waiting, 0, (int64_t)++cache->waiting);
    list_append(&fetch->waiter, &waiter->link);
    timer_start(&fetch->deadline, cache->options.lookup_timeout_ms);
    return LOOKUP_PENDING;
}

static void prefetch_two_lines(const void *object)
{
    if (object == NULL)
        return;
    __builtin_prefetch(object);
    __builtin_prefetch((const char *)object + CACHE_LINE);
}

bool route_cache_prefetch(const struct route_cache *cache, struct slice id,
                          struct route_prefetch *prefetch)
{
    const struct table *entries = &cache->entries;
    const struct table_entry *found;

    switch (entries->count < PREFETCH_FROM ? -1 : (int)prefetch->step++) {
    case 0:
        prefetch->hash = hash_bytes(id);
        __builtin_prefetch(table_bucket(entries, prefetch->hash));
        return true;
    case 1:
        prefetch_two_lines(*table_bucket(entries, prefetch->hash));
        return true;
    case 2:
        found = table_find_hashed(entries, id, prefetch->hash);
        prefetch_two_lines(
            found == NULL ? NULL : CONTAINER_OF(found, const struct route_entry, in_table)->route);
        return true;
    default:
        return false;
    }
}

void route_cache_cancel(struct route_cache *cache, struct route_waiter *waiter)
{
    link_remove(&waiter->link);
}

void route_cache_doubt(struct route_cache *cache, struct slice id)
{
    struct route_entry *entry = find_entry(cache, id);

    if (entry == NULL || entry->doubted || was_troubled_lately(entry))
        return;
    entry->doubted = true;
    entry->troubled_at = (uint32_t)clock_now();
}

static void on_changed(void *owner, struct slice id)
{
    struct route_cache *cache = owner;
    struct route_entry *entry = find_entry(cache, id);

    if (entry == NULL)
        return;
    if (entry->runs == NULL) {
        remove_entry(cache, entry);
        return;
    }
    entry->changed = true;
    entry->failed = false;
    runs_review(entry);
}

static void on_status(void *owner, const struct store_status *status)
{
    struct route_cache *cache = owner;
    bool is_watched = status->notices == NOTICES_ON;
    bool is_sooner = status->epoch != cache->status.epoch ||
                     (!is_watched && cache->status.notices == NOTICES_ON);

    cache->status = *status;
    cache->watched_until =
        is_watched ? status->checked_at + STORE_HEARTBEAT_MS + STORE_HEARTBEAT_LATE_MS : 0;
    if (!status->reachable)
        note_failure(cache);
    else if (status->checked_at >= cache->failed_at || is_sooner)
        cache->outage_since = 0;
    if (is_sooner)
        runs_review_all_soon(cache);
    runs_refresh_due(cache);
}

struct route_cache *route_cache_open(struct lookup_thread *thread,
                                     const struct route_options *options)
{
    static const struct feed_events events = { on_answer, on_changed, on_status };
    struct route_cache *cache = malloc(sizeof *cache);

    if (cache == NULL)
        return NULL;
    *cache = (struct route_cache){ *options, .entries.key_of = id_of, .sweep.fire = on_sweep };
    cache->feed = feed_open(thread, &events, cache);
    if (cache->feed == NULL) {
        free(cache);
        return NULL;
    }
    runs_use_cache(cache);
    timer_start(&cache->sweep, SWEEP_MS);
    return cache;
}

void route_cache_configure(struct route_cache *cache, const struct route_options *options)
{
    cache->options = *options;
    runs_review_all_soon(cache);
}

void route_cache_close(struct route_cache *cache)
{
    if (cache == NULL)
        return;
    INVARIANT(list_is_empty(&cache->runs) && list_is_empty(&cache->due_runs));
    feed_close(cache->feed);
    while (cache->entries.count > 0)
        remove_entry(cache, turn_hand(cache, &cache->sweeping_hand));
    table_clear(&cache->entries);
    timer_stop(&cache->sweep);
    runs_use_cache(NULL);
    free(cache);
}
