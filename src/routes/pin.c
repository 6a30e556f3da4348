/* A pin makes a run: a few stores into a recycled block and one timer, with no lock or atomic. The
 * timer keeps the route checked, and counts the grace once the run has ended. */
#include "base/block.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "routes/cache_private.h"

enum {
    VERDICT_POLL_MS = 20
};

enum run_state {
    RUN_CURRENT,
    RUN_MISSING,  /* its key is absent: deleted, or lost with the store's data? */
    RUN_VANISHED, /* it was lost, which says nothing about the sandbox */
    RUN_ENDED,
    RUN_GONE, /* ended, and the grace is over */
};

struct run {
    struct link link;
    struct timer timer;
    struct route_entry *entry;
    struct run *next; /* of the same entry */
    struct route_pin *pin;
    enum run_state state;
    bool untold; /* on_superseded is due */
    /* Unless it is current: what it was, since when it is not, and in which data it last was. */
    const struct route *route;
    uint64_t ended_at;
    uint32_t generation;
};

static _Thread_local struct route_cache *cache;

void runs_use_cache(struct route_cache *thread_cache)
{
    INVARIANT(cache == NULL || thread_cache == NULL);
    cache = thread_cache;
}

static void end(struct run *run, enum run_state state)
{
    run->state = state;
    run->ended_at = clock_now();
}

static void follow(struct run *run, const struct route *route)
{
    struct route_entry *entry = run->entry;

    if (run->state == RUN_GONE)
        return;
    if (route != NULL &&
        route_is_same_run(route, run->state == RUN_CURRENT ? entry->route : run->route)) {
        run->untold |= route_is_paused(route);
        route_release(run->route);
        run->route = NULL;
        run->state = RUN_CURRENT;
    } else if (run->state == RUN_CURRENT) {
        run->route = route_retain(entry->route);
        run->generation = entry->generation;
        run->untold = true;
        end(run, route == NULL ? RUN_MISSING : RUN_ENDED);
    } else if (route != NULL && run->state == RUN_VANISHED) {
        end(run, RUN_ENDED);
    } else if (route != NULL) {
        run->state = RUN_ENDED;
    }
}

void runs_follow(struct route_entry *entry, const struct route *route)
{
    for (struct run *run = entry->runs; run != NULL; run = run->next)
        follow(run, route);
}

static void move(struct run *run, struct link *list)
{
    link_remove(&run->link);
    list_append(list, &run->link);
}

/* When the run's state is next due to change by itself. */
static uint64_t verdict_time(const struct run *run)
{
    switch (run->state) {
    case RUN_MISSING:
        return clock_now() + (cache->status.reachable ? VERDICT_POLL_MS : STORE_HEARTBEAT_MS);
    case RUN_ENDED:
        return run->ended_at + cache->options.gone_grace_ms;
    case RUN_CURRENT:
    case RUN_VANISHED:
    case RUN_GONE:
        break;
    }
    return UINT64_MAX;
}

/* Refreshes the route if that is due, and sets the timer. An answer leads back here. */
static void plan(struct run *run)
{
    uint64_t now = clock_now(), due = entry_refresh_time(cache, run->entry);

    if (due <= now && !entry_refresh(cache, run->entry))
        move(run, &cache->due_runs);
    due = size_min(due > now ? due : now + cache->options.max_age_ms + STORE_HEARTBEAT_MS,
                   verdict_time(run));
    timer_start(&run->timer, size_minus(due, now));
}

static void on_timer(struct timer *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, timer);

    /* Only a check of the store that began after the absence was seen can clear it of data loss. */
    if (run->state == RUN_MISSING && cache->status.generation != run->generation)
        run->state = RUN_VANISHED;
    else if (run->state == RUN_MISSING && cache->status.checked_at > run->ended_at)
        run->state = RUN_ENDED;
    bool is_gone = run->state == RUN_ENDED && verdict_time(run) <= clock_now();

    if (is_gone)
        run->state = RUN_GONE;
    plan(run);
    if (is_gone)
        run->pin->events->on_gone(run->pin);
}

static struct run *first_untold(const struct route_entry *entry)
{
    struct run *run = entry->runs;

    while (run != NULL && !run->untold)
        run = run->next;
    return run;
}

void runs_review(struct route_entry *entry)
{
    for (struct run *run = entry->runs; run != NULL; run = run->next)
        plan(run);
    /* Each call may unpin any of them. */
    for (struct run *run; (run = first_untold(entry)) != NULL;) {
        run->untold = false;
        run->pin->events->on_superseded(run->pin);
    }
}

void runs_review_all_soon(struct route_cache *thread_cache)
{
    LIST_EACH (link, &thread_cache->runs) {
        struct run *run = CONTAINER_OF(link, struct run, link);

        run->entry->failed = false;
        timer_start(&run->timer, 0);
    }
}

void runs_refresh_due(struct route_cache *thread_cache)
{
    for (struct link *link; (link = list_first(&thread_cache->due_runs)) != NULL;) {
        struct run *run = CONTAINER_OF(link, struct run, link);

        if (!entry_refresh(thread_cache, run->entry))
            return;
        move(run, &thread_cache->runs);
    }
}

struct route_pin *route_entry_pin(const struct route_entry *entry)
{
    for (const struct run *run = entry->runs; run != NULL; run = run->next) {
        if (run->state == RUN_CURRENT)
            return run->pin;
    }
    return NULL;
}

bool route_pin(struct route_entry *entry, struct route_pin *pin)
{
    struct run *run = block_alloc(sizeof *run);

    if (run == NULL)
        return false;
    *run = (struct run){ .timer.fire = on_timer, .entry = entry, .next = entry->runs, .pin = pin };
    entry->runs = run;
    pin->state = run;
    list_append(&cache->runs, &run->link);
    timer_start(&run->timer, size_minus(entry_refresh_time(cache, entry), clock_now()));
    return true;
}

const struct route *route_pinned(const struct route_pin *pin)
{
    const struct run *run = pin->state;

    if (run == NULL)
        return NULL;
    return run->state == RUN_CURRENT ? run->entry->route : run->route;
}

void route_unpin(struct route_pin *pin)
{
    struct run *run = pin->state;

    if (run == NULL)
        return;
    struct run **place = &run->entry->runs;

    while (*place != run)
        place = &(*place)->next;
    *place = run->next;
    pin->state = NULL;
    link_remove(&run->link);
    timer_stop(&run->timer);
    route_release(run->route);
    block_free(run);
}
