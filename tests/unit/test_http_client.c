/* The client for our own calls, against a server that the test plays on a loopback port. */
#include "unit.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "http/client.h"
#include "http/options.h"
#include "net/loop.h"

enum {
    TIMEOUT_MS = 1000,
    REPLY_MAX = 4
};

#define CHUNKED_HEAD "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

static struct {
    int listener, server;
    struct http_client *client;
    struct http_call *call;
    struct buffer events;
    const char *cancel_at; /* the transcript at which the owner cancels */
} scene;

static void note(const char *event, struct slice text)
{
    buffer_printf(&scene.events, "%s(%.*s)", event, SLICE_ARGS(text));
    if (slice_equals(buffer_view(&scene.events), slice_of(scene.cancel_at)))
        http_call_cancel(scene.call);
}

static void on_head(void *owner, const struct head *head)
{
    note("head", head->reason);
}

static void on_data(void *owner, struct slice bytes)
{
    note("data", bytes);
}

static void on_done(void *owner, const struct http_reply *reply)
{
    if (reply->trailers != NULL)
        note("trailers", head_value_named(reply->trailers, SLICE("Sum")));
    note(reply->head != NULL ? "done" : "failed", reply->body);
}

static void expect(const char *events)
{
    while (buffer_size(&scene.events) < strlen(events))
        loop_turn(true);
    assert_slice_equal(buffer_view(&scene.events), events);
}

static ssize_t receive(void)
{
    char bytes[256];
    ssize_t size;

    while ((size = recv(scene.server, bytes, sizeof bytes, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        loop_turn(false);
    return size;
}

static void start_call(bool streamed)
{
    static const struct http_reader reader = { on_head, on_data, on_done };
    const struct head request = { SLICE_INIT("GET"), SLICE_INIT("/") };

    scene.call = streamed ? http_client_stream(scene.client, &request, SLICE(""), &reader, NULL)
                          : http_client_call(scene.client, &request, SLICE(""), on_done, NULL);
    while ((scene.server = accept(scene.listener, NULL, NULL)) < 0)
        loop_turn(false);
    assert_true(receive() > 0);
}

static void say(const char *text)
{
    assert_int_equal(write(scene.server, text, strlen(text)), strlen(text));
}

static int set_up(void **state)
{
    struct sockaddr_in at = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof at;

    scene.cancel_at = NULL;
    scene.listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    INVARIANT(loop_open() && bind(scene.listener, (struct sockaddr *)&at, size) == 0 &&
              listen(scene.listener, 1) == 0 &&
              getsockname(scene.listener, (struct sockaddr *)&at, &size) == 0);
    scene.client = http_client_new(&(struct http_client_options){
        .server = { "127.0.0.1", ntohs(at.sin_port), GUARD_NONE, TIMEOUT_MS },
        .max_connections = 1,
        .timeout_ms = TIMEOUT_MS,
        .max_reply_size = REPLY_MAX });
    return 0;
}

static int tear_down(void **state)
{
    http_client_free(scene.client);
    loop_close();
    close(scene.server);
    close(scene.listener);
    buffer_clear(&scene.events);
    return 0;
}

static void a_whole_reply_brings_its_trailers(void **state)
{
    start_call(false);
    say(CHUNKED_HEAD "1\r\na\r\n1\r\nb\r\n0\r\nSum: 2\r\n\r\n");
    expect("trailers(2)done(ab)");
}

static void a_streamed_reply_has_no_limit_of_time_or_size(void **state)
{
    start_call(true);
    say(CHUNKED_HEAD);
    expect("head(OK)");
    for (uint64_t end = clock_now() + TIMEOUT_MS + 50; clock_now() < end; usleep(10000))
        loop_turn(false);
    say("5\r\nfirst\r\n");
    expect("head(OK)data(first)");
    say("0\r\n\r\n");
    expect("head(OK)data(first)done()");
}

static void a_streamed_reply_that_is_cut_fails(void **state)
{
    start_call(true);
    say(CHUNKED_HEAD "1\r\na\r\n");
    shutdown(scene.server, SHUT_WR);
    expect("head(OK)data(a)failed()");
}

static void nothing_follows_a_cancel_from_a_callback(void **state)
{
    scene.cancel_at = *state;
    start_call(true);
    say(CHUNKED_HEAD "1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
    expect(scene.cancel_at);
    loop_turn(false);
    expect(scene.cancel_at);
}

static void a_cancel_reaches_the_server(void **state)
{
    start_call(true);
    http_call_cancel(scene.call);
    assert_true(receive() <= 0);
    expect("");
}

#define SCENE(test, state) cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, state)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(a_whole_reply_brings_its_trailers, NULL),
        SCENE(a_streamed_reply_has_no_limit_of_time_or_size, NULL),
        SCENE(a_streamed_reply_that_is_cut_fails, NULL),
        SCENE(nothing_follows_a_cancel_from_a_callback, "head(OK)"),
        SCENE(nothing_follows_a_cancel_from_a_callback, "head(OK)data(a)"),
        SCENE(nothing_follows_a_cancel_from_a_callback, "head(OK)data(a)data(b)done()"),
        SCENE(a_cancel_reaches_the_server, NULL),
    };

    http_options.max_head_size = 1024;
    http_options.max_head_fields = 16;
    alarm(60);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
