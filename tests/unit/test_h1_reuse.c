/* What a server gets to see of a request that meets the end of a reused HTTP/1 connection. */
#include "unit.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/invariant.h"
#include "http/channel.h"
#include "http/options.h"
#include "net/conn.h"
#include "net/loop.h"

struct call {
    struct stream *stream;
    unsigned status;
    enum cut cut;
};

static void on_head(void *owner, const struct head *head, bool end)
{
    struct call *call = owner;

    call->status = head->status;
    stream_close(call->stream);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    struct call *call = owner;

    call->cut = cut;
    stream_close(call->stream);
}

static void ignore(void *owner)
{
}

static void on_closed(void *owner, enum cut cut, const char *why)
{
}

static void post(struct call *call, struct channel *channel)
{
    static const struct stream_events events = { .on_head = on_head,
                                                 .on_cut = on_cut,
                                                 .on_writable = ignore };
    const struct head request = { SLICE_INIT("POST"), SLICE_INIT("/"), SLICE_INIT("h") };

    call->stream = channel_open_stream(channel);
    stream_attach(call->stream, &events, call);
    stream_send_head(call->stream, &request, true);
}

static void a_request_reported_as_unprocessed_is_never_sent(void **state)
{
    static const struct channel_events events = { ignore, on_closed };
    const struct slice reply = SLICE("HTTP/1.1 204 No Content\r\n\r\n");
    struct call first = { 0 }, second = { 0 };
    char received[256];
    int ends[2];

    INVARIANT(loop_open() && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct channel *channel = h1_channel_open(conn_open(ends[0]), &events, NULL);

    post(&first, channel);
    loop_turn(false);
    assert_true(read(ends[1], received, sizeof received) > 0);
    assert_int_equal(write(ends[1], reply.data, reply.size), reply.size);
    loop_turn(false);
    assert_int_equal(first.status, 204);

    /* The server has ended its side, but still reads. */
    shutdown(ends[1], SHUT_WR);
    post(&second, channel);
    loop_turn(false);
    assert_int_equal(second.cut, CUT_UNPROCESSED);
    assert_int_equal(read(ends[1], received, sizeof received), 0);
    close(ends[1]);
    loop_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_reported_as_unprocessed_is_never_sent),
    };

    http_options.max_head_size = 1024;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
