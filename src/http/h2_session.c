/* Runs nghttp2 on a connection: its start and end, bytes in, and bytes out. */
#include "config.h"

#include <arpa/inet.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "http/h2.h"
#include "http/options.h"

enum {
    /* This much within a second is a flood. */
    NOISE_MAX = 10000,
    /* Frames that may wait for a peer that sends but does not read, beyond a few per stream. */
    UNSENT_FRAMES_MAX = 2000,
    UNSENT_FRAMES_PER_STREAM = 4,
    FRAME_SIZE = 16 * 1024,
    /* With this much to send, a session waits in line. */
    BULK_QUEUE_SIZE = 96 * 1024,
    /* A read of this size shows a fast sender. */
    BULK_READ_SIZE = FRAME_SIZE / 2,
};

void h2_session_add_noise(struct h2_session *session, uint32_t amount)
{
    uint32_t second = (uint32_t)(clock_now() / 1000);

    session->noise = (second == session->noise_second ? session->noise : 0) + amount;
    session->noise_second = second;
}

static void end_with(struct h2_session *session, enum conn_ending ending, enum cut cut,
                     const char *why)
{
    if (session->conn == NULL)
        return;
    conn_close(session->conn, ending);
    session->conn = NULL;
    task_cancel(&session->send);
    session->role->on_end(session, cut, why);
    task_schedule(&session->work);
    for (struct link *link; (link = list_first(&session->streams)) != NULL;) {
        struct h2_stream *stream = CONTAINER_OF(link, struct h2_stream, link);
        bool stale = cut == CUT_BROKEN && !h2_is_server(session) && stream->id > 1 &&
                     !stream->has_final_head;

        h2_stream_finish(stream, stale ? CUT_STALE : cut, why);
    }
}

void h2_session_end(struct h2_session *session, enum cut cut, const char *why)
{
    end_with(session, CONN_DROP, cut, why);
}

/* False if nghttp2 has failed. */
static bool send_frames(struct h2_session *session)
{
    const uint8_t *bytes;
    ssize_t size = 0;

    while (conn_room(session->conn) > 0 &&
           (size = nghttp2_session_mem_send(session->engine, &bytes)) > 0)
        conn_write(session->conn, (struct slice){ (const char *)bytes, (size_t)size });
    return size >= 0;
}

void h2_session_abandon(struct h2_session *session, uint32_t error_code, const char *why)
{
    if (session->conn == NULL)
        return;
    /* By hand, since nghttp2 may not be used again after it has failed. */
    struct slice cause = slice_of(why);
    const uint32_t numbers[] = {
        htonl((uint32_t)nghttp2_session_get_last_proc_stream_id(session->engine)), htonl(error_code)
    };
    const uint8_t header[H2_FRAME_HEADER_SIZE] = { [2] = (uint8_t)(sizeof numbers + cause.size),
                                                   NGHTTP2_GOAWAY };

    conn_write(session->conn, (struct slice){ (const char *)header, sizeof header });
    conn_write(session->conn, (struct slice){ (const char *)numbers, sizeof numbers });
    conn_write(session->conn, cause);
    end_with(session, h2_is_server(session) ? CONN_FINISH : CONN_DROP,
             error_code == NGHTTP2_NO_ERROR ? CUT_BROKEN : CUT_MALFORMED, why);
}

static bool is_flooding(const struct h2_session *session)
{
    return session->noise > NOISE_MAX ||
           nghttp2_session_get_outbound_queue_size(session->engine) >
               session->unsent_heads + UNSENT_FRAMES_MAX +
                   UNSENT_FRAMES_PER_STREAM * http_options.h2_max_streams;
}

void h2_session_feed(struct h2_session *session, struct slice bytes)
{
    ssize_t outcome = 0;

    task_schedule(&session->work);
    while (bytes.size > 0 && outcome >= 0 && session->noise <= NOISE_MAX) {
        size_t size = h2_screen(session, bytes);

        outcome = size == 0 ? NGHTTP2_ERR_PROTO
                            : nghttp2_session_mem_recv(session->engine, (const uint8_t *)bytes.data,
                                                       size);
        bytes = slice_skip(bytes, size);
    }
    if (outcome == NGHTTP2_ERR_NOMEM)
        h2_session_end(session, CUT_EXHAUSTED, "out of memory");
    else if (outcome == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        h2_session_abandon(session, NGHTTP2_PROTOCOL_ERROR,
                           "expected an HTTP/1 request or the HTTP/2 preface");
    else if (outcome == NGHTTP2_ERR_PROTO)
        h2_session_abandon(session, NGHTTP2_PROTOCOL_ERROR, "a frame broke the rules of HTTP/2");
    else if (outcome < 0 || is_flooding(session))
        h2_session_abandon(session, NGHTTP2_ENHANCE_YOUR_CALM, "the peer sent a flood of frames");
}

static void on_readable(void *owner)
{
    struct h2_session *session = owner;
    struct slice bytes;
    enum read_result result = conn_read(session->conn, BUFFER_BULK, &bytes);

    if (result == READ_DATA) {
        session->promised = 0;
        h2_session_feed(session, bytes);
        if (bytes.size < BULK_READ_SIZE)
            session->promised = 0;
        if (session->conn != NULL)
            conn_expect_bulk(session->conn, size_min(session->promised, BUFFER_BULK));
    } else if (result != READ_WAIT) {
        h2_session_end(session, conn_is_exhausted(session->conn) ? CUT_EXHAUSTED : CUT_BROKEN,
                       result == READ_ERROR ? conn_error_text(session->conn)
                                            : "the connection closed early");
    }
}

static void on_drained(void *owner)
{
    struct h2_session *session = owner;

    if (nghttp2_session_want_write(session->engine))
        task_schedule(&session->work);
}

static void send_output(struct h2_session *session)
{
    bool ok = send_frames(session);

    if (session->queued < BULK_QUEUE_SIZE)
        session->sent_at_once = 0;
    if (!ok)
        h2_session_end(session, CUT_EXHAUSTED, "out of memory");
    else if (!nghttp2_session_want_read(session->engine) &&
             !nghttp2_session_want_write(session->engine))
        end_with(session, h2_is_server(session) ? CONN_FINISH : CONN_DROP, CUT_MALFORMED,
                 "the connection broke the rules of HTTP/2");
}

static void on_send(struct task *task)
{
    struct h2_session *session = CONTAINER_OF(task, struct h2_session, send);

    session->sent_at_once = 0;
    send_output(session);
}

static void on_work(struct task *task)
{
    struct h2_session *session = CONTAINER_OF(task, struct h2_session, work);

    if (session->conn == NULL) {
        h2_fields_clear(&session->fields);
        nghttp2_session_del(session->engine);
        block_free(session->kept_block);
        buffer_charge(-(ptrdiff_t)session->unsent_head_bytes);
        session->role->free(session);
        return;
    }
    session->role->on_turn(session);
    if (session->conn == NULL)
        return;
    h2_reopen_connection_window(session);
    /* What a bulk read has just brought is best sent while it is in the CPU's cache. */
    if (session->queued < BULK_QUEUE_SIZE ||
        (line_is_being_served(LINE_BULK) && session->sent_at_once < H2_SEND_AT_ONCE))
        send_output(session);
    else
        task_join_line(&session->send, LINE_BULK);
}

static void *engine_alloc(size_t size, void *unused)
{
    return block_alloc(size);
}

static void *engine_zeroed(size_t count, size_t size, void *unused)
{
    return __builtin_mul_overflow(count, size, &size) ? NULL : block_zeroed(size);
}

static void *engine_resize(void *block, size_t size, void *argument)
{
    struct h2_session *session = argument;
    void *resized = block_resize(block, size);

    session->resize_failed = resized == NULL;
    return resized;
}

/* When nghttp2 1.52 cannot grow its queue, it frees the DATA frame but leaves it on its stream,
 * and frees it again with the session. So the block freed next lasts as long as the session. */
static void engine_free(void *block, void *argument)
{
    struct h2_session *session = argument;

    if (block == NULL || block == session->kept_block)
        return;
    if (session->resize_failed) {
        void *older = session->kept_block;

        session->kept_block = block;
        session->resize_failed = false;
        block = older;
    }
    block_free(block);
}

static void set_options(nghttp2_option *options)
{
    size_t largest_block = 4 * http_options.max_head_size;

    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_http_messaging(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, largest_block + FRAME_SIZE);
    nghttp2_option_set_max_continuations(options, largest_block / FRAME_SIZE + 8);
    nghttp2_option_set_stream_reset_rate_limit(options, http_options.h2_reset_burst,
                                               http_options.h2_reset_rate);
#ifdef HAVE_NGHTTP2_OPTION_SET_GLITCH_RATE_LIMIT
    /* Frames that were under way when a stream was reset count as glitches. */
    nghttp2_option_set_glitch_rate_limit(options, NOISE_MAX, NOISE_MAX);
#endif
}

static bool start_engine(struct h2_session *session)
{
    nghttp2_mem memory = { session, engine_alloc, engine_free, engine_zeroed, engine_resize };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *engine = NULL;

    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        h2_set_callbacks(callbacks);
        set_options(options);
        if ((h2_is_server(session) ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
                &engine, callbacks, session, options, &memory) == 0)
            session->engine = engine;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return session->engine != NULL;
}

static bool send_settings(struct h2_session *session)
{
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)http_options.h2_max_streams },
        { NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1 },
        h2_is_server(session)
            ? (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1 }
            : (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
    };

    return nghttp2_submit_settings(session->engine, NGHTTP2_FLAG_NONE, settings,
                                   COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session->engine, NGHTTP2_FLAG_NONE, 0,
                                                 (int32_t)session->budget) == 0;
}

bool h2_session_start(struct h2_session *session, const struct h2_role *role, struct conn *conn)
{
    static const struct conn_handler handler = { on_readable, on_drained };

    session->role = role;
    session->conn = conn;
    session->work.run = on_work;
    session->send.run = on_send;
    session->screen.rest = h2_is_server(session) ? NGHTTP2_CLIENT_MAGIC_LEN : 0;
    session->budget = size_min(http_options.h2_connection_memory, NGHTTP2_MAX_WINDOW_SIZE);
    h2_fields_clear(&session->fields);
    conn_set_handler(conn, &handler, session);
    task_schedule(&session->work);
    /* The settings must be the first frame, even if a flood ends the session at once. */
    if (start_engine(session) && send_settings(session) && send_frames(session))
        return true;
    conn_close(conn, CONN_DROP);
    session->conn = NULL;
    return false;
}
