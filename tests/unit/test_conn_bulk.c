/* The line for bulk: what is served between its steps, and its share of a busy thread. Each large
 * read takes a millisecond of fake time. */
#include "unit.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/invariant.h"
#include "net/conn.h"
#include "net/loop.h"
#include "support/fake_clock.h"

enum {
    LARGE = 100 * 1024
};

struct pair {
    struct conn *server;
    int client;
    size_t received;
    bool is_paused;
};

static unsigned steps;
/* What this client had been sent when the latest large read was made. */
static const struct pair *watched;
static int watched_had;

static void on_readable(void *owner)
{
    struct pair *pair = owner;
    struct slice bytes;

    if (pair->is_paused || conn_read(pair->server, BUFFER_BULK, &bytes) != READ_DATA)
        return;
    pair->received += bytes.size;
    if (bytes.size < LARGE) {
        conn_write(pair->server, bytes);
        return;
    }
    if (watched != NULL)
        assert_int_equal(ioctl(watched->client, FIONREAD, &watched_had), 0);
    fake_clock_advance(1);
    steps++;
}

static void open_pair(struct pair *pair)
{
    static const struct conn_handler handler = { .on_readable = on_readable };
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    *pair = (struct pair){ conn_open(fds[0]), fds[1] };
    conn_set_handler(pair->server, &handler, pair);
}

static void close_pairs(struct pair *pairs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        conn_close(pairs[i].server, CONN_DROP);
        close(pairs[i].client);
    }
    loop_turn(false);
}

static void send_large(const struct pair *pair)
{
    static const char bytes[LARGE];

    assert_int_equal(write(pair->client, bytes, sizeof bytes), sizeof bytes);
}

/* Each has made a large read, and has the bytes for another. */
static void open_bulk(struct pair *pairs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        open_pair(&pairs[i]);
        send_large(&pairs[i]);
    }
    loop_turn(false);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(pairs[i].received, LARGE);
        pairs[i].received = 0;
        send_large(&pairs[i]);
    }
    steps = 0;
}

static void assert_echoes(const struct pair *pair)
{
    char reply[8] = "";

    assert_int_equal(write(pair->client, "ping", 4), 4);
    loop_turn(false);
    assert_int_equal(read(pair->client, reply, sizeof reply - 1), 4);
    assert_string_equal(reply, "ping");
}

static void a_small_message_is_answered_before_each_step_of_bulk(void **state)
{
    struct pair terminal, bulk[6];

    open_pair(&terminal);
    open_bulk(bulk, COUNT_OF(bulk));
    watched = &terminal;
    for (unsigned turn = 1; turn <= COUNT_OF(bulk); turn++) {
        assert_echoes(&terminal);
        assert_int_equal(steps, turn);
        assert_int_equal(watched_had, 4);
    }
    watched = NULL;
    /* They were not listened to while they waited. */
    for (size_t i = 0; i < COUNT_OF(bulk); i++)
        assert_echoes(&bulk[i]);
    close_pairs(bulk, COUNT_OF(bulk));
    close_pairs(&terminal, 1);
}

static void a_busy_thread_gives_bulk_a_third_of_its_time(void **state)
{
    struct pair bulk[10];

    open_bulk(bulk, COUNT_OF(bulk));
    loop_turn(false);
    fake_clock_advance(8);
    loop_turn(false);
    assert_int_equal(steps, 1 + 4);
    close_pairs(bulk, COUNT_OF(bulk));
}

static void senders_that_never_stop_take_turns(void **state)
{
    struct pair bulk[3];

    open_bulk(bulk, COUNT_OF(bulk));
    for (size_t turn = 0; turn < 4 * COUNT_OF(bulk); turn++) {
        loop_turn(false);
        for (size_t i = 0; i < COUNT_OF(bulk); i++) {
            int unread = 0;

            assert_int_equal(ioctl(bulk[i].client, TIOCOUTQ, &unread), 0);
            if (unread == 0)
                send_large(&bulk[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(bulk); i++)
        assert_int_equal(bulk[i].received, 4 * LARGE);
    close_pairs(bulk, COUNT_OF(bulk));
}

static void one_that_pauses_in_line_is_read_once_it_resumes(void **state)
{
    struct pair bulk[3];

    open_bulk(bulk, COUNT_OF(bulk));
    bulk[2].is_paused = true;
    for (int turn = 0; turn < 6; turn++)
        loop_turn(false);
    assert_int_equal(steps, 2);
    bulk[2].is_paused = false;
    conn_resume(bulk[2].server);
    loop_turn(false);
    assert_int_equal(bulk[2].received, LARGE);
    close_pairs(bulk, COUNT_OF(bulk));
}

static void closing_leaves_the_line(void **state)
{
    struct pair bulk[4];

    open_bulk(bulk, COUNT_OF(bulk));
    loop_turn(false);
    assert_true(line_is_behind(LINE_BULK));
    close_pairs(bulk, COUNT_OF(bulk));
    assert_int_equal(steps, 1);
    assert_false(line_is_behind(LINE_BULK));
}

static int open_world(void **state)
{
    return loop_open() ? 0 : -1;
}

static int close_world(void **state)
{
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_message_is_answered_before_each_step_of_bulk),
        cmocka_unit_test(a_busy_thread_gives_bulk_a_third_of_its_time),
        cmocka_unit_test(senders_that_never_stop_take_turns),
        cmocka_unit_test(one_that_pauses_in_line_is_read_once_it_resumes),
        cmocka_unit_test(closing_leaves_the_line),
    };

    return cmocka_run_group_tests(tests, open_world, close_world);
}
