/* Buffers and connections under the memory budget. */
#include "unit.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/invariant.h"
#include "http/head.h"
#include "net/conn.h"
#include "net/loop.h"

enum {
    BUDGET = 4 << 20,
    TRANSFER_SIZE = 4 << 20
};

static char pattern[BUFFER_BULK + 251];

static void pressure_rises_in_steps(void **state)
{
    static const struct {
        ptrdiff_t held;
        size_t allowance;
        bool is_short, is_spent;
    } rows[] = {
        { BUDGET / 2 - 1, BUFFER_BULK },           { BUDGET / 2, BUFFER_FLOOR },
        { BUDGET - BUDGET / 4 - 1, BUFFER_FLOOR }, { BUDGET - BUDGET / 4, BUFFER_FLOOR, true },
        { BUDGET - 1, BUFFER_FLOOR, true },        { BUDGET, BUFFER_FLOOR, true, true },
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        buffer_charge(rows[i].held);
        assert_int_equal(buffer_allowance(), rows[i].allowance);
        assert_int_equal(buffer_memory_is_short(), rows[i].is_short);
        assert_int_equal(buffer_memory_is_spent(), rows[i].is_spent);
        buffer_charge(-rows[i].held);
    }
}

static void buffers_and_kept_heads_count_until_they_are_gone(void **state)
{
    struct buffer buffer = { 0 };
    struct head *kept = head_clone(&(struct head){ .target = { pattern, 5000 } });

    assert_in_range(buffer_bytes_held(), 5000, 6000);
    head_free_clone(kept);
    buffer_append(&buffer, (struct slice){ pattern, 5000 });
    buffer_consume(&buffer, 4999);
    assert_in_range(buffer_bytes_held(), 5000, 10000);
    buffer_consume(&buffer, 1);
    assert_int_equal(buffer_bytes_held(), 0);
}

static void ignore(void *owner)
{
}

static struct slice pattern_at(size_t offset, size_t size)
{
    return (struct slice){ pattern + offset % 251, size };
}

/* Returns the most memory that was held. */
static size_t send_to_slow_reader(void)
{
    static const struct conn_handler handler = { ignore };
    size_t before = buffer_bytes_held(), most = 0, written = 0, received = 0;
    uint64_t seed = 4;
    char bytes[BUFFER_FLOOR];
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct conn *conn = conn_open(ends[0]);

    conn_set_handler(conn, &handler, NULL);
    for (size_t turns = 0; received < TRANSFER_SIZE; turns++) {
        size_t size = size_min(conn_room(conn), TRANSFER_SIZE - written);

        assert_true(turns < 100000);
        conn_write(conn, pattern_at(written, size));
        written += size;
        most = size_max(most, buffer_bytes_held() - before);
        loop_turn(false);

        ssize_t got = recv(ends[1], bytes, 1 + random_below(&seed, sizeof bytes), 0);

        if (got > 0) {
            assert_memory_equal(bytes, pattern_at(received, 0).data, (size_t)got);
            received += (size_t)got;
        }
    }
    assert_int_equal(buffer_bytes_held(), before);
    conn_close(conn, CONN_DROP);
    close(ends[1]);
    return most;
}

static void a_slow_reader_costs_one_allowance(void **state)
{
    assert_in_range(send_to_slow_reader(), BUFFER_FLOOR, BUFFER_BULK);
}

static void bytes_still_flow_when_the_budget_is_spent(void **state)
{
    buffer_charge(BUDGET);
    assert_in_range(send_to_slow_reader(), 1, BUFFER_FLOOR);
    buffer_charge(-BUDGET);
}

static int set_up(void **state)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i % 251);
    buffer_set_budget(BUDGET);
    return !loop_open();
}

static int tear_down(void **state)
{
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pressure_rises_in_steps),
        cmocka_unit_test(buffers_and_kept_heads_count_until_they_are_gone),
        cmocka_unit_test(a_slow_reader_costs_one_allowance),
        cmocka_unit_test(bytes_still_flow_when_the_budget_is_spent),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
