/* Writes and scans on a cluster of two primaries. */
#include "store_fixture.h"

#include <netinet/in.h>

#include "store/slot.h"

static struct test_redis nodes[2];
static char node_ids[2][41];
static struct redis_url url;
static struct store *store;

/* The socket, which never listens, keeps the port from being handed out to anyone else. */
static int reserve_port(char port[8])
{
    struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    getsockname(fd, (struct sockaddr *)&address, &size);
    snprintf(port, 8, "%u", ntohs(address.sin_port));
    return fd;
}

static bool is_formed(struct test_redis *node)
{
    redisReply *info = redisCommand(node->client, "CLUSTER INFO");
    bool formed = strstr(info->str, "cluster_state:ok") != NULL;

    freeReplyObject(info);
    return formed;
}

static void start_node(int index)
{
    struct test_redis *node = &nodes[index];
    int reserved[] = { reserve_port(node->port), reserve_port(node->bus_port) };

    test_redis_open(node);
    test_redis_do(node, "CLUSTER SET-CONFIG-EPOCH %d", index + 1);
    test_redis_do(node, "CLUSTER ADDSLOTSRANGE %d %d", index * SLOT_COUNT / 2,
                  (index + 1) * SLOT_COUNT / 2 - 1);
    redisReply *id = redisCommand(node->client, "CLUSTER MYID");

    snprintf(node_ids[index], sizeof node_ids[index], "%s", id->str);
    freeReplyObject(id);
    close(reserved[0]);
    close(reserved[1]);
}

static int set_up(void **state)
{
    char text[64];
    struct error error;

    assert_true(loop_open());
    start_node(0);
    start_node(1);
    test_redis_do(&nodes[0], "CLUSTER MEET 127.0.0.1 %s %s", nodes[1].port, nodes[1].bus_port);
    WAIT_FOR(is_formed(&nodes[0]) && is_formed(&nodes[1]));
    snprintf(text, sizeof text, "redis+cluster://127.0.0.1:%s", nodes[0].port);
    assert_true(redis_url_parse(text, &url, &error));
    store =
        store_open(&(struct store_options){ &url, .timeout_ms = PATIENCE_MS, 100 }, NULL, &error);
    return 0;
}

static int tear_down(void **state)
{
    store_close(store);
    test_redis_close(&nodes[0]);
    test_redis_close(&nodes[1]);
    loop_close();
    return 0;
}

struct count {
    size_t keys;
    bool has_ended;
};

static void count_page(void *owner, const struct store_reply *reply)
{
    struct count *count = owner;

    assert_int_equal(reply->result, STORE_OK);
    count->keys += reply->key_count;
    count->has_ended = reply->cursor.size == 0;
    if (!count->has_ended)
        store_scan(store, SLICE("key"), reply->cursor, 10, count_page, count);
}

static void a_scan_covers_every_primary(void **state)
{
    struct count count = { 0 };
    char key[16];

    for (int i = 0; i < 200; i++) {
        snprintf(key, sizeof key, "key%d", i);
        assert_int_equal(CALL(store_set, store, slice_of(key), SLICE("v"), 0), STORE_OK);
    }
    store_scan(store, SLICE("key"), SLICE(""), 10, count_page, &count);
    WAIT_FOR(count.has_ended);
    assert_int_equal(count.keys, 200);
}

/* Takes both keys from one value to the next. */
static void advance(const char *from, const char *to, struct outcome *outcome)
{
    struct store_condition condition = { STORE_IF_EQUAL, SLICE("{b}1"), .value = slice_of(from) };
    struct store_change changes[] = { { STORE_SET, SLICE("{b}1"), .value = slice_of(to) },
                                      { STORE_SET, SLICE("{b}2"), .value = slice_of(to) } };

    outcome->is_known = false;
    store_write(store, &(struct store_write){ &condition, 1, changes, 2 }, record_outcome, outcome);
}

static void a_write_follows_its_keys_to_another_primary(void **state)
{
    int slot = key_slot(SLICE("b"));
    struct outcome outcome;

    test_redis_do(&nodes[0], "MSET {b}1 first {b}2 first");
    test_redis_do(&nodes[1], "CLUSTER SETSLOT %d IMPORTING %s", slot, node_ids[0]);
    test_redis_do(&nodes[0], "CLUSTER SETSLOT %d MIGRATING %s", slot, node_ids[1]);
    test_redis_do(&nodes[0], "MIGRATE 127.0.0.1 %s {b}1 0 15000", nodes[1].port);

    /* While its keys are apart, the write can only wait. */
    advance("first", "second", &outcome);
    run_for(100);
    assert_false(outcome.is_known);
    test_redis_do(&nodes[0], "MIGRATE 127.0.0.1 %s {b}2 0 15000", nodes[1].port);
    WAIT_FOR(outcome.is_known);
    assert_int_equal(outcome.result, STORE_OK);

    for (int i = 1; i >= 0; i--)
        test_redis_do(&nodes[i], "CLUSTER SETSLOT %d NODE %s", slot, node_ids[1]);
    advance("second", "third", &outcome);
    WAIT_FOR(outcome.is_known);
    CALL(store_get, store, SLICE("{b}2"));
    assert_string_equal(last.text, "third");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_covers_every_primary),
        cmocka_unit_test(a_write_follows_its_keys_to_another_primary),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
