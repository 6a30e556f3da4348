/* Our checks of HTTP/2 messages stand in for nghttp2's, so they must let nothing more through.
 * Each generated message goes both to our server or client and to a plain nghttp2 session. */
#include "unit.h"

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/channel.h"
#include "http/options.h"
#include "http/server_conn.h"
#include "net/conn.h"
#include "net/loop.h"
#include "support/h2_message.h"

enum {
    MESSAGES = 20000
};

/* How much of a message was passed on. */
struct outcome {
    size_t blocks, bytes;
    bool is_complete, is_refused;
};

struct receiver {
    struct outcome outcome;
    struct stream *stream;
};

static int on_reference_frame(nghttp2_session *engine, const nghttp2_frame *frame, void *argument)
{
    struct outcome *outcome = argument;

    outcome->blocks += frame->hd.type == NGHTTP2_HEADERS;
    outcome->is_complete |= frame->hd.stream_id == 1 && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    return 0;
}

static int on_reference_data(nghttp2_session *engine, uint8_t flags, int32_t id,
                             const uint8_t *data, size_t size, void *outcome)
{
    ((struct outcome *)outcome)->bytes += size;
    return 0;
}

/* Some releases would only drop the field. */
static int on_reference_bad_field(nghttp2_session *engine, const nghttp2_frame *frame,
                                  const uint8_t *name, size_t name_size, const uint8_t *value,
                                  size_t value_size, uint8_t flags, void *outcome)
{
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_reference_sent(nghttp2_session *engine, const nghttp2_frame *frame, void *outcome)
{
    ((struct outcome *)outcome)->is_refused |=
        frame->hd.type == NGHTTP2_RST_STREAM || frame->hd.type == NGHTTP2_GOAWAY;
    return 0;
}

static void discard_output(nghttp2_session *engine)
{
    const uint8_t *bytes;

    while (nghttp2_session_mem_send(engine, &bytes) > 0)
        continue;
}

static struct outcome ask_nghttp2(const struct message *message, bool still_uploads)
{
    const nghttp2_settings_entry tunnels = { NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1 };
    const nghttp2_nv method = { (uint8_t *)":method", (uint8_t *)message->method, strlen(":method"),
                                strlen(message->method) };
    struct buffer input = message_encode(message);
    struct outcome outcome = { 0 };
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    nghttp2_session *engine;

    assert_int_equal(nghttp2_option_new(&options), 0);
    /* 1.52 counts each piece of a CONTINUATION's header. */
    nghttp2_option_set_max_continuations(options, SIZE_MAX);
    assert_int_equal(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_reference_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_reference_data);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_reference_bad_field);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_reference_sent);
    if (message->is_request) {
        assert_int_equal(nghttp2_session_server_new2(&engine, callbacks, &outcome, options), 0);
        nghttp2_submit_settings(engine, NGHTTP2_FLAG_NONE, &tunnels, 1);
    } else {
        assert_int_equal(nghttp2_session_client_new2(&engine, callbacks, &outcome, options), 0);
        nghttp2_submit_headers(engine, still_uploads ? 0 : NGHTTP2_FLAG_END_STREAM, -1, NULL,
                               &method, 1, NULL);
    }
    discard_output(engine);
    /* Byte by byte, so that it passes on all that it ever would before a fault. */
    for (size_t i = 0; i < buffer_size(&input); i++)
        assert_int_equal(
            nghttp2_session_mem_recv(engine, (const uint8_t *)buffer_view(&input).data + i, 1), 1);
    discard_output(engine);
    nghttp2_session_del(engine);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    buffer_clear(&input);
    return outcome;
}

/* The deliberate differences. As in HTTP/1, we drop these fields where they mean nothing, and
 * nghttp2 may refuse them. So it sees the message without them, and on_head() and on_trailers()
 * check that we did drop them:
 *  - Content-Length in a 1xx or 204 reply, which RFC 9113, section 8.1.1, allows;
 *  - Content-Length in an extended CONNECT, since a tunnel's bytes are not content;
 *  - Content-Length and Host in trailers. */
static void drop_meaningless_fields(struct message *message)
{
    bool has_final_head = false;

    for (struct message_frame *frame = message->frames; frame < message->frames + message->count;
         frame++) {
        struct slice status = message_value(frame, ":status");
        bool is_interim = slice_starts_with(status, SLICE("1"));

        if (frame->is_data)
            continue;
        if (has_final_head)
            message_drop_fields(frame, "host");
        if (has_final_head || is_interim || slice_equals(status, SLICE("204")) ||
            message_value(frame, ":protocol").size > 0)
            message_drop_fields(frame, "content-length");
        has_final_head |= !is_interim;
    }
}

static void on_head(void *owner, const struct head *head, bool end)
{
    struct outcome *outcome = &((struct receiver *)owner)->outcome;

    if (head->status / 100 == 1 || head->status == 204 || head_asks_for_tunnel(head))
        assert_int_equal(head->content_length, LENGTH_UNKNOWN);
    outcome->blocks++;
    outcome->is_complete |= end;
}

static void on_data(void *owner, struct piece piece, bool end)
{
    struct outcome *outcome = &((struct receiver *)owner)->outcome;

    outcome->bytes += piece.bytes.size;
    outcome->is_complete |= end;
}

static void on_trailers(void *owner, const struct head *trailers)
{
    assert_false(head_has(trailers, FIELD_CONTENT_LENGTH) || head_has(trailers, FIELD_HOST));
    on_head(owner, trailers, true);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    struct receiver *receiver = owner;

    receiver->outcome.is_refused = cut == CUT_MALFORMED;
    stream_close(receiver->stream);
}

static void ignore(void *owner)
{
}

static size_t room(void *owner)
{
    return BUFFER_BULK;
}

static void attach(struct receiver *receiver, struct stream *stream)
{
    static const struct stream_events events = {
        on_head, on_data, on_trailers, on_cut, ignore, room
    };

    receiver->stream = stream;
    stream_attach(stream, &events, receiver);
}

static void on_request(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, bool end)
{
    attach(owner, stream);
    on_head(owner, head, end);
}

static void on_refusal(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, unsigned status, const char *why)
{
    stream_close(stream);
}

static void on_closed(void *owner, enum cut cut, const char *why)
{
}

static void send_request(struct receiver *receiver, struct conn *conn, const char *method, bool end)
{
    static const struct channel_events events = { ignore, on_closed };
    const struct head request = { slice_of(method), SLICE_INIT("/"), SLICE_INIT("h"),
                                  .content_length = LENGTH_UNKNOWN };

    attach(receiver, channel_open_stream(h2_channel_open(conn, SLICE(""), &events, NULL)));
    stream_send_head(receiver->stream, &request, end);
}

static void deliver(int fd, struct slice bytes)
{
    send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    loop_turn(false);
}

static struct outcome ask_ours(const struct message *message, bool still_uploads, uint64_t *seed)
{
    static const struct http_service service = { on_request, on_refusal };
    struct receiver receiver = { 0 };
    struct http_server *server = http_server_new(&service, &receiver);
    struct buffer input = message_encode(message);
    size_t first = random_below(seed, buffer_size(&input));
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    if (message->is_request)
        h2_serve(server, conn_open(ends[0]), &(struct http_peer){ 0 }, SLICE(""), INT32_MAX);
    else
        send_request(&receiver, conn_open(ends[0]), message->method, !still_uploads);
    loop_turn(false);
    deliver(ends[1], slice_first(buffer_view(&input), first));
    deliver(ends[1], slice_skip(buffer_view(&input), first));
    struct outcome outcome = receiver.outcome;

    outcome.is_refused |= receiver.stream == NULL;
    close(ends[1]);
    for (int turns = 0; conn_count() > 0; turns++) {
        assert_in_range(turns, 0, 10);
        loop_turn(false);
    }
    http_server_free(server);
    buffer_clear(&input);
    return outcome;
}

/* Returns what is wrong, or NULL. */
static const char *judge(const struct message *message, struct outcome ours, struct outcome theirs)
{
    if (ours.blocks > theirs.blocks || ours.bytes > theirs.bytes)
        return "we pass on more than nghttp2";
    if (ours.is_complete && !theirs.is_complete)
        return "only we call it complete";
    if (theirs.is_refused && !ours.is_refused && !ours.is_complete)
        return "we do not report it as malformed";
    if (!message->is_spoilt && !(ours.is_complete && ours.bytes == theirs.bytes))
        return "we refuse a valid message";
    return NULL;
}

static void compare(bool is_request, uint64_t seed)
{
    static struct message message, cleaned;
    unsigned refused = 0;

    for (int i = 0; i < MESSAGES; i++) {
        bool still_uploads = random_below(&seed, 2) == 0;

        message_generate(&message, is_request, &seed);
        cleaned = message;
        drop_meaningless_fields(&cleaned);
        struct outcome theirs = ask_nghttp2(&cleaned, still_uploads);
        const char *fault = judge(&message, ask_ours(&message, still_uploads, &seed), theirs);

        if (fault != NULL) {
            message_print(&message);
            fail_msg("message %d: %s", i, fault);
        }
        refused += theirs.is_refused;
    }
    assert_in_range(refused, MESSAGES / 4, MESSAGES * 3 / 4);
}

static void the_server_refuses_what_nghttp2_refuses(void **state)
{
    compare(true, 1);
}

static void the_client_refuses_what_nghttp2_refuses(void **state)
{
    compare(false, 2);
}

static int open_loop(void **state)
{
    http_options = (struct http_options){ .max_head_size = MESSAGE_HEAD_MAX,
                                          .max_head_fields = 100,
                                          .head_timeout_ms = INT32_MAX,
                                          .idle_timeout_ms = INT32_MAX,
                                          .h2_max_streams = 100,
                                          .h2_connection_memory = 1 << 20,
                                          .h2_reset_burst = 100,
                                          .h2_reset_rate = 100 };
    return loop_open() ? 0 : -1;
}

static int close_loop(void **state)
{
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_client_refuses_what_nghttp2_refuses),
        cmocka_unit_test(the_server_refuses_what_nghttp2_refuses),
    };

    return cmocka_run_group_tests(tests, open_loop, close_loop);
}
