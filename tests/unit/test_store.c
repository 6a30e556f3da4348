/* Both stores keep one contract, and Redis's client survives its server. */
#include "store_fixture.h"

#include "base/invariant.h"

enum {
    VALUE_MAX = 1000,
    SCANNED = 500
};

static struct test_redis redis;
static struct embedded *embedded;
static struct store *stores[2], *on_redis;
static char changed_key[64];

static void on_changed(void *owner, const struct slice *keys, size_t count)
{
    *slice_copy(changed_key, keys[count - 1]) = '\0';
}

static struct store *open_store(const struct redis_url *url, uint64_t timeout_ms)
{
    struct store_options options = { url, embedded, .timeout_ms = timeout_ms, VALUE_MAX };
    struct error error;
    struct store *store =
        store_open(&options, &(struct store_watcher){ "watched:", on_changed }, &error);

    assert_non_null(store);
    WAIT_FOR(store_status(store)->notices == NOTICES_ON);
    return store;
}

/* With just the rights that docs/redis.md lists. */
static void add_user(void)
{
    test_redis_do(&redis,
                  "ACL SETUSER edge on >pass ~* &__redis__:invalidate +get +pttl +ping +info "
                  "+select +client|id +client|tracking +subscribe "
                  "+set +psetex +del +exists +type +scan +pexpire +persist +@hash +eval +evalsha");
}

static int set_up(void **state)
{
    struct error error;

    assert_true(loop_open());
    test_redis_open(&redis);
    add_user();
    redis.url.login = (struct redis_login){ "edge", "pass" };
    embedded = embedded_open(NULL, &error);
    stores[0] = open_store(NULL, PATIENCE_MS);
    stores[1] = on_redis = open_store(&redis.url, PATIENCE_MS);
    return 0;
}

static int tear_down(void **state)
{
    store_close(stores[0]);
    store_close(stores[1]);
    embedded_close(embedded);
    test_redis_close(&redis);
    loop_close();
    return 0;
}

static void strings_expire_and_have_a_limit(void **state)
{
    static const char large[VALUE_MAX + 1];

    for (size_t which = 0; which < COUNT_OF(stores); which++) {
        struct store *store = stores[which];

        assert_int_equal(CALL(store_get, store, SLICE("k")), STORE_ABSENT);
        assert_int_equal(CALL(store_set, store, SLICE("k"), SLICE("a\r\n b"), 60000), STORE_OK);
        assert_int_equal(CALL(store_get, store, SLICE("k")), STORE_OK);
        assert_string_equal(last.text, "a\r\n b");
        assert_in_range(last.ttl_ms, 60000 - PATIENCE_MS, 60000);
        CALL(store_set, store, SLICE("k"), SLICE("v"), 20);
        run_for(25);
        assert_int_equal(CALL(store_get, store, SLICE("k")), STORE_ABSENT);
        CALL(store_set, store, SLICE("k"), ((struct slice){ large, VALUE_MAX }), 0);
        assert_int_equal(CALL(store_get, store, SLICE("k")), STORE_OK);
        CALL(store_set, store, SLICE("k"), ((struct slice){ large, VALUE_MAX + 1 }), 0);
        assert_int_equal(CALL(store_get, store, SLICE("k")), STORE_BAD_VALUE);
    }
}

static struct slice pick(uint64_t *seed, const char *const words[3])
{
    return slice_of(words[random_below(seed, 3)]);
}

static void assert_same_outcome(const struct outcome outcomes[2])
{
    WAIT_FOR(outcomes[0].is_known && outcomes[1].is_known);
    assert_int_equal(outcomes[0].result, outcomes[1].result);
    assert_int_equal(outcomes[0].failed_condition, outcomes[1].failed_condition);
    assert_string_equal(outcomes[0].text, outcomes[1].text);
    if (outcomes[0].result == STORE_OK)
        assert_int_equal(outcomes[0].ttl_ms == 0, outcomes[1].ttl_ms == 0);
}

/* Redis is the model for the embedded store, and that for the script. */
static void random_calls_have_the_same_outcomes(void **state)
{
    static const char *const keys[] = { "{t}a", "{t}b", "{t}c" }, *const values[] = { "", "1",
                                                                                      "2" };
    static const char *const fields[] = { "x", "y", "z" }, *const scopes[] = { "", "x", "y" };
    size_t seen[STORE_UNAVAILABLE + 1] = { 0 };
    uint64_t seed = 7;

    for (int round = 0; round < 3000; round++) {
        struct store_condition conditions[2];
        struct store_change changes[2];
        struct store_write write = { conditions, random_below(&seed, 3), changes,
                                     1 + random_below(&seed, 2) };
        struct slice names[] = { SLICE("x"), SLICE("z") }, key = pick(&seed, keys);
        struct outcome written[2] = { 0 }, read[3][2] = { 0 };

        for (size_t i = 0; i < 2; i++) {
            conditions[i].test = (enum store_test)random_below(&seed, 3);
            conditions[i].key = pick(&seed, keys);
            conditions[i].field = pick(&seed, scopes);
            conditions[i].value = pick(&seed, values);
            changes[i].action = (enum store_action)random_below(&seed, 5);
            changes[i].key = slice_of(keys[(round + i) % 3]);
            changes[i].field = pick(&seed, fields);
            changes[i].value = pick(&seed, values);
            changes[i].ttl_ms = random_below(&seed, 2) * 3600000;
        }
        if (round % 500 == 0)
            test_redis_do(&redis, "SCRIPT FLUSH");
        for (size_t i = 0; i < 2; i++)
            store_write(stores[i], &write, record_outcome, &written[i]);
        assert_same_outcome(written);
        seen[written[0].result]++;
        for (size_t i = 0; i < 2; i++) {
            store_get(stores[i], key, record_outcome, &read[0][i]);
            store_get_hash(stores[i], key, record_outcome, &read[1][i]);
            store_get_fields(stores[i], key, names, 2, record_outcome, &read[2][i]);
        }
        for (size_t i = 0; i < 3; i++)
            assert_same_outcome(read[i]);
    }
    assert_true(seen[STORE_OK] > 100 && seen[STORE_CONFLICT] > 100 && seen[STORE_BAD_VALUE] > 100);
    assert_int_equal(seen[STORE_UNAVAILABLE], 0);
}

struct listing {
    bool seen[SCANNED], has_page;
    char cursor[64];
};

static void on_page(void *owner, const struct store_reply *reply)
{
    struct listing *listing = owner;
    uint64_t number = 0;

    assert_int_equal(reply->result, STORE_OK);
    for (size_t i = 0; i < reply->key_count; i++) {
        assert_true(slice_starts_with(reply->keys[i], SLICE("[*]")));
        assert_true(slice_to_number(slice_skip(reply->keys[i], 3), SCANNED - 1, &number));
        listing->seen[number] = true;
    }
    *slice_copy(listing->cursor, reply->cursor) = '\0';
    listing->has_page = true;
}

static void set_numbered(struct store *store, const char *prefix, int number)
{
    char key[32];

    snprintf(key, sizeof key, "%s%d", prefix, number);
    assert_int_equal(CALL(store_set, store, slice_of(key), SLICE("v"), 0), STORE_OK);
}

static void a_scan_misses_nothing_while_the_table_grows(void **state)
{
    for (size_t which = 0; which < COUNT_OF(stores); which++) {
        struct store *store = stores[which];
        struct listing listing = { 0 };
        int others = 0;

        for (int i = 0; i < SCANNED; i++)
            set_numbered(store, "[*]", i);
        do {
            listing.has_page = false;
            store_scan(store, SLICE("[*]"), slice_of(listing.cursor), 50, on_page, &listing);
            WAIT_FOR(listing.has_page);
            for (int i = 0; i < 20; i++)
                set_numbered(store, "*", others++);
        } while (listing.cursor[0] != '\0');
        assert_null(memchr(listing.seen, false, SCANNED));
        assert_int_equal(CALL(store_scan, store, SLICE(""), SLICE("x"), 1), STORE_BAD_VALUE);
    }
}

static void changes_under_the_prefix_are_reported(void **state)
{
    test_redis_do(&redis, "PUBLISH __redis__:invalidate watched:forged");
    for (size_t which = 0; which < COUNT_OF(stores); which++) {
        struct store *store = stores[which];

        changed_key[0] = '\0';
        CALL(store_set, store, SLICE("other"), SLICE("v"), 0);
        CALL(store_set, store, SLICE("watched:a"), SLICE("v"), 0);
        WAIT_FOR(changed_key[0] != '\0');
        assert_string_equal(changed_key, "watched:a");
        changed_key[0] = '\0';
        CALL(store_delete, store, SLICE("watched:a"));
        WAIT_FOR(changed_key[0] != '\0');
    }
}

static void only_a_loss_of_data_begins_a_generation(void **state)
{
    const struct store_status *status = store_status(on_redis);
    struct store_status before = *status;

    test_redis_do(&redis, "CLIENT KILL TYPE pubsub");
    test_redis_do(&redis, "CLIENT KILL TYPE normal");
    assert_int_equal(CALL(store_get, on_redis, SLICE("k")), STORE_ABSENT);
    WAIT_FOR(status->epoch != before.epoch && status->notices == NOTICES_ON);
    assert_int_equal(status->generation, before.generation);

    test_redis_stop(&redis);
    assert_int_equal(CALL(store_get, on_redis, SLICE("k")), STORE_UNAVAILABLE);
    WAIT_FOR(!status->reachable);
    assert_non_null(strstr(store_trouble(on_redis), "refused"));
    test_redis_start(&redis);
    add_user();
    assert_int_equal(CALL(store_get, on_redis, SLICE("k")), STORE_ABSENT);
    assert_int_not_equal(status->generation, before.generation);
}

static void a_late_reply_goes_to_nobody_else(void **state)
{
    struct store *hasty = open_store(&redis.url, 100);

    test_redis_do(&redis, "MSET a 1 b 2");
    kill(redis.pid, SIGSTOP);
    assert_int_equal(CALL(store_get, hasty, SLICE("a")), STORE_UNAVAILABLE);
    kill(redis.pid, SIGCONT);
    WAIT_FOR(CALL(store_get, hasty, SLICE("b")) == STORE_OK);
    assert_string_equal(last.text, "2");
    store_close(hasty);
}

static void an_endless_reply_is_cut_short(void **state)
{
    test_redis_do(&redis, "SETRANGE huge 20000000 x");
    assert_int_equal(CALL(store_get, on_redis, SLICE("huge")), STORE_UNAVAILABLE);
    assert_non_null(strstr(store_trouble(on_redis), "too large"));
    assert_int_equal(CALL(store_get, on_redis, SLICE("other")), STORE_ABSENT);
}

static void closing_ends_every_call(void **state)
{
    const struct redis_url *urls[] = { NULL, &redis.url };

    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct store *store = open_store(urls[i], PATIENCE_MS);
        struct outcome read = { 0 }, scanned = { 0 };

        store_get(store, SLICE("k"), record_outcome, &read);
        store_scan(store, SLICE(""), SLICE("x"), 1, record_outcome, &scanned);
        store_close(store);
        assert_true(read.result == STORE_UNAVAILABLE && scanned.result == STORE_UNAVAILABLE);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(strings_expire_and_have_a_limit),
        TEST(random_calls_have_the_same_outcomes),
        TEST(a_scan_misses_nothing_while_the_table_grows),
        TEST(changes_under_the_prefix_are_reported),
        TEST(only_a_loss_of_data_begins_a_generation),
        TEST(a_late_reply_goes_to_nobody_else),
        TEST(an_endless_reply_is_cut_short),
        TEST(closing_ends_every_call),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
