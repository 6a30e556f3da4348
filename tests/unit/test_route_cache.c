/* A worker's cache, fed by a real lookup thread from a real Redis. */
#include "store_fixture.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/metric.h"
#include "routes/lookup.h"

enum {
    GRACE_MS = 100
};

static struct test_redis redis;
static struct lookup_thread *lookups;
static struct route_cache *cache;
static struct route_options options;

struct request {
    struct route_waiter waiter;
    enum lookup result;
    char owner[32];
    struct watched_pin *pin; /* to be placed on what is found */
    struct route_pin *found_pin;
};

struct watched_pin {
    struct route_pin pin;
    int superseded, gone;
};

static void on_superseded(struct route_pin *pin)
{
    CONTAINER_OF(pin, struct watched_pin, pin)->superseded++;
}

static void on_gone(struct route_pin *pin)
{
    CONTAINER_OF(pin, struct watched_pin, pin)->gone++;
    route_unpin(pin);
}

static void on_done(struct route_waiter *waiter, enum lookup result, struct route_entry *entry)
{
    static const struct route_pin_events events = { on_superseded, on_gone };
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);

    request->result = result;
    if (entry == NULL)
        return;
    request->found_pin = route_entry_pin(entry);
    *slice_copy(request->owner, slice_of(route_owner(route_entry_route(entry)))) = '\0';
    if (request->pin != NULL) {
        *request->pin = (struct watched_pin){ { &events } };
        assert_true(route_pin(entry, &request->pin->pin));
    }
}

static enum lookup start_in(struct route_cache *in, struct request *request, const char *id)
{
    struct route_entry *entry;

    request->waiter.done = on_done;
    enum lookup result = route_cache_find(in, slice_of(id), &request->waiter, &entry);

    on_done(&request->waiter, result, entry);
    return result;
}

static struct request find(const char *id, struct watched_pin *pin)
{
    struct request request = { .pin = pin };

    start_in(cache, &request, id);
    WAIT_FOR(request.result != LOOKUP_PENDING);
    return request;
}

static bool is_hit(const char *id)
{
    struct request request = { 0 };

    start_in(cache, &request, id);
    route_cache_cancel(cache, &request.waiter);
    return request.result == LOOKUP_FOUND;
}

static bool is_owned_by(const char *id, const char *owner)
{
    struct request request = find(id, NULL);

    return strcmp(request.owner, owner) == 0;
}

static void put(const char *id, const char *owner)
{
    test_redis_do(&redis,
                  "SET sandgate:route:%s {\"address\":\"a\",\"node_port\":1,\"owner\":\"%s\"}", id,
                  owner);
}

/* Returns once no notice of an earlier write can disturb the cache any more. */
static void settle(void)
{
    static int count;
    char owner[16];

    for (int i = 0; i < 2; i++) {
        snprintf(owner, sizeof owner, "%d", count++);
        put("marker", owner);
        WAIT_FOR(is_owned_by("marker", owner) && is_hit("marker"));
    }
}

static void pin_new(const char *id, struct watched_pin *pin)
{
    put(id, "first");
    settle();
    assert_int_equal(find(id, pin).result, LOOKUP_FOUND);
}

static int64_t metric(const char *name, size_t series)
{
    const struct metric *at = metrics_first();

    while (strcmp(at->name, name) != 0)
        at = at->next;
    return metric_total(at, series);
}

static int64_t reads(enum lookup result)
{
    return metric("sandgate_store_reads_total", result);
}

static int open_cache(enum notice_mode mode)
{
    struct store_options store = { &redis.url, .timeout_ms = PATIENCE_MS, .max_value_size = 1000 };
    struct error error;

    assert_true(loop_open());
    test_redis_open(&redis);
    if (mode == NOTICES_REFUSED)
        test_redis_do(&redis, "ACL SETUSER default -subscribe");
    options = (struct route_options){ .lookup_timeout_ms = PATIENCE_MS,
                                      .max_waiting_lookups = 300,
                                      .max_cached_routes = 1000,
                                      .max_age_ms = 600000,
                                      .max_age_unwatched_ms = 150,
                                      .outage_grace_ms = 600000,
                                      .gone_grace_ms = GRACE_MS };
    lookups = lookup_thread_start(&store, &native_route_format, &error);
    WAIT_FOR(lookup_thread_health(lookups).notices == mode);
    cache = route_cache_open(lookups, &options);
    return 0;
}

static int with_notices(void **state)
{
    return open_cache(NOTICES_ON);
}

static int without_notices(void **state)
{
    return open_cache(NOTICES_REFUSED);
}

static int tear_down(void **state)
{
    route_cache_close(cache);
    lookup_thread_stop(lookups);
    test_redis_close(&redis);
    loop_close();
    return 0;
}

static void only_a_route_that_exists_is_cached(void **state)
{
    assert_int_equal(find("a", NULL).result, LOOKUP_NOT_FOUND);
    test_redis_do(&redis, "SET sandgate:route:a nonsense");
    assert_int_equal(find("a", NULL).result, LOOKUP_UNREADABLE);
    test_redis_do(&redis, "HSET sandgate:route:b address a");
    assert_int_equal(find("b", NULL).result, LOOKUP_UNREADABLE);
    put("a", "first");
    assert_true(is_owned_by("a", "first"));
    WAIT_FOR(is_hit("a"));
    put("a", "second");
    WAIT_FOR(is_owned_by("a", "second"));
}

static void lookups_are_merged_bounded_and_end_in_time(void **state)
{
    static struct request requests[301];
    int64_t before = reads(LOOKUP_NOT_FOUND);

    options.lookup_timeout_ms = 50;
    route_cache_configure(cache, &options);
    kill(redis.pid, SIGSTOP);
    for (size_t i = 0; i < 300; i++) {
        assert_int_equal(start_in(cache, &requests[i], "a"), LOOKUP_PENDING);
        loop_turn(false);
    }
    assert_int_equal(start_in(cache, &requests[300], "b"), LOOKUP_OVERLOADED);
    route_cache_cancel(cache, &requests[299].waiter);
    requests[299].result = LOOKUP_PENDING;
    WAIT_FOR(requests[298].result == LOOKUP_UNAVAILABLE);
    kill(redis.pid, SIGCONT);
    WAIT_FOR(metric("sandgate_route_lookups_waiting", 0) == 0);
    assert_in_range(reads(LOOKUP_NOT_FOUND) - before, 1, 2);
    assert_int_equal(requests[299].result, LOOKUP_PENDING);
}

static void a_full_cache_keeps_what_is_in_use(void **state)
{
    struct watched_pin pin;
    char id[16];

    options.max_cached_routes = 4;
    route_cache_configure(cache, &options);
    pin_new("pinned", &pin);
    for (int i = 0; i < 50; i++) {
        snprintf(id, sizeof id, "%d", i);
        put(id, id);
        assert_true(is_owned_by(id, id));
        assert_in_range(metric("sandgate_route_cache_entries", 0), 1, 4);
    }
    assert_true(is_hit("pinned"));
    route_unpin(&pin.pin);
}

static void doubts_are_heard_at_a_bounded_rate(void **state)
{
    put("a", "first");
    settle();
    find("a", NULL);
    int64_t before = reads(LOOKUP_FOUND);
    uint64_t start = now_ms();

    while (now_ms() - start < 250) {
        route_cache_doubt(cache, SLICE("a"));
        find("a", NULL);
        loop_turn(false);
    }
    assert_in_range(reads(LOOKUP_FOUND) - before, 1, (now_ms() - start) / 100 + 2);
}

static void a_run_ends_by_deletion_change_or_expiry(void **state)
{
    struct watched_pin deleted, changed, expired, rewritten, garbled;

    pin_new("deleted", &deleted);
    pin_new("changed", &changed);
    pin_new("expired", &expired);
    pin_new("rewritten", &rewritten);
    pin_new("garbled", &garbled);
    uint64_t start = now_ms();

    put("rewritten", "first");
    test_redis_do(&redis, "SET sandgate:route:garbled nonsense");
    test_redis_do(&redis, "DEL sandgate:route:deleted");
    put("changed", "second");
    test_redis_do(&redis, "PEXPIRE sandgate:route:expired 50");
    WAIT_FOR(deleted.gone + changed.gone + expired.gone > 0);
    assert_true(now_ms() - start >= GRACE_MS - 1);
    WAIT_FOR(deleted.gone + changed.gone + expired.gone == 3);
    assert_true(deleted.superseded == 1 && changed.superseded == 1 && expired.superseded == 1);
    assert_true(find("rewritten", NULL).found_pin == &rewritten.pin && garbled.superseded == 0);
    assert_int_equal(find("garbled", NULL).result, LOOKUP_UNREADABLE);
    route_unpin(&rewritten.pin);
    route_unpin(&garbled.pin);
}

static void lose_data(bool by_restart)
{
    struct watched_pin pin;

    pin_new("a", &pin);
    if (by_restart) {
        test_redis_stop(&redis);
        test_redis_start(&redis);
    } else {
        test_redis_do(&redis, "FLUSHALL");
    }
    WAIT_FOR(pin.superseded == 1);
    run_for(4 * (uint64_t)GRACE_MS);
    assert_int_equal(pin.gone, 0);

    put("a", "first");
    WAIT_FOR(find("a", NULL).found_pin == &pin.pin);
    settle();
    test_redis_do(&redis, "DEL sandgate:route:a");
    WAIT_FOR(pin.gone == 1);
}

static void a_flush_ends_no_run(void **state)
{
    lose_data(false);
}

static void a_restart_ends_no_run(void **state)
{
    lose_data(true);
}

static void a_lost_route_that_returns_changed_ends_its_run(void **state)
{
    struct watched_pin pin;

    pin_new("a", &pin);
    test_redis_do(&redis, "FLUSHALL");
    WAIT_FOR(pin.superseded == 1);
    put("a", "second");
    WAIT_FOR(pin.gone == 1);
}

static void an_outage_serves_node_routes_without_a_wait(void **state)
{
    put("node", "first");
    test_redis_do(&redis, "SET sandgate:route:direct {\"address\":\"a\"}");
    settle();
    find("node", NULL);
    find("direct", NULL);
    test_redis_stop(&redis);
    WAIT_FOR(find("direct", NULL).result == LOOKUP_UNAVAILABLE);
    assert_true(is_hit("node"));
    assert_true(lookup_thread_health(lookups).ever_reached);
    test_redis_start(&redis);
    WAIT_FOR(find("node", NULL).result == LOOKUP_NOT_FOUND);
}

static atomic_int newest; /* routes up to this number have been written */
static atomic_int wrong_answers;

/* Asks for the route that is about to be written, and for the one that just was. */
static void *chase_writes(void *unused)
{
    struct route_cache *own = loop_open() ? route_cache_open(lookups, &options) : NULL;
    struct request early = { 0 }, late = { 0 };
    char id[16];

    for (int written; (written = newest) >= 0;) {
        snprintf(id, sizeof id, "%d", written + 1);
        route_cache_cancel(own, &early.waiter);
        start_in(own, &early, id);
        loop_turn(false);
        snprintf(id, sizeof id, "%d", newest);
        for (start_in(own, &late, id); late.result == LOOKUP_PENDING;)
            loop_turn(true);
        wrong_answers += late.result == LOOKUP_NOT_FOUND && id[0] != '-';
    }
    route_cache_cancel(own, &early.waiter);
    route_cache_close(own);
    loop_close();
    return NULL;
}

static void a_written_route_is_found_by_every_worker(void **state)
{
    pthread_t workers[3];
    int64_t absent = reads(LOOKUP_NOT_FOUND);
    char id[16];

    put("0", "o");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&workers[i], NULL, chase_writes, NULL), 0);
    WAIT_FOR(reads(LOOKUP_NOT_FOUND) > absent);
    for (uint64_t start = now_ms(); newest < 2000 && now_ms() - start < 2000; newest++) {
        snprintf(id, sizeof id, "%d", newest + 1);
        put(id, "o");
    }
    newest = -1;
    for (size_t i = 0; i < 3; i++)
        pthread_join(workers[i], NULL);
    assert_int_equal(wrong_answers, 0);
}

static void a_pause_supersedes_a_run_without_ending_it(void **state)
{
    struct watched_pin pin;

    pin_new("a", &pin);
    test_redis_do(&redis, "SET sandgate:route:a %s",
                  "{\"address\":\"a\",\"owner\":\"first\",\"state\":\"paused\"}");
    WAIT_FOR(pin.superseded > 0);
    assert_ptr_equal(find("a", NULL).found_pin, &pin.pin);
    route_unpin(&pin.pin);
}

#define WATCHED(name) cmocka_unit_test_setup_teardown(name, with_notices, tear_down)
#define UNWATCHED(name)                                                                            \
    ((struct CMUnitTest){ #name " (no notices)", name, without_notices, tear_down })

int main(void)
{
    const struct CMUnitTest tests[] = {
        WATCHED(only_a_route_that_exists_is_cached),
        UNWATCHED(only_a_route_that_exists_is_cached),
        WATCHED(lookups_are_merged_bounded_and_end_in_time),
        WATCHED(a_full_cache_keeps_what_is_in_use),
        WATCHED(doubts_are_heard_at_a_bounded_rate),
        WATCHED(a_run_ends_by_deletion_change_or_expiry),
        UNWATCHED(a_run_ends_by_deletion_change_or_expiry),
        WATCHED(a_pause_supersedes_a_run_without_ending_it),
        WATCHED(a_flush_ends_no_run),
        UNWATCHED(a_flush_ends_no_run),
        WATCHED(a_restart_ends_no_run),
        UNWATCHED(a_restart_ends_no_run),
        WATCHED(a_lost_route_that_returns_changed_ends_its_run),
        WATCHED(an_outage_serves_node_routes_without_a_wait),
        UNWATCHED(an_outage_serves_node_routes_without_a_wait),
        WATCHED(a_written_route_is_found_by_every_worker),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
