/* The bodies of an HTTP/2 stream, with flow control in both directions.
 *
 * A stream's window starts at the protocol's 64 KiB, so that a thousand stalled streams cost
 * little, and grows only while its bytes are being taken. Growth may use half of the connection's
 * budget; the other half is left for streams at their first size, so large stalled ones cannot
 * starve the rest. */
#include "http/h2.h"
#include "http/options.h"

enum {
    WINDOW_MAX = 1024 * 1024,
    WINDOW_GROWTH = 16
};

/* Windows are promises of memory, and together may take only a part of the thread's. */
static _Thread_local size_t granted_on_this_thread;

static struct h2_stream *stream_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct h2_stream, stream);
}

static void on_timer(struct timer *timer)
{
    struct h2_stream *stream = CONTAINER_OF(timer, struct h2_stream, timer);

    if (!stream->in_engine) {
        h2_stream_finish(stream, CUT_EXHAUSTED, "out of memory");
    } else if (stream->reset_is_due && stream->session->owned_count == 0) {
        h2_session_end(stream->session, CUT_BROKEN, "the peer has stopped reading");
    } else {
        /* A peer that reads nothing never gets the reset, which would keep the stream for ever. */
        timer_start(timer, http_options.idle_timeout_ms);
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
        stream->reset_is_due = stream->reset_by_us;
    }
}

void h2_stream_init(struct h2_stream *stream, struct h2_session *session,
                    const struct stream_ops *ops)
{
    stream->stream.ops = ops;
    stream->session = session;
    stream->length = LENGTH_UNKNOWN;
    stream->timer.fire = on_timer;
    list_append(&session->streams, &stream->link);
}

struct h2_stream *h2_stream_find(struct h2_session *session, int32_t id)
{
    return id == 0 ? NULL : nghttp2_session_get_stream_user_data(session->engine, id);
}

static void drop_queue(struct h2_stream *stream)
{
    stream->session->queued -= buffer_size(&stream->queue);
    buffer_clear(&stream->queue);
}

static void stop_withholding(struct h2_stream *stream)
{
    stream->session->withheld -= stream->withheld;
    stream->withheld = 0;
    link_remove(&stream->stalled_link);
    task_schedule(&stream->session->work);
}

static void free_if_unused(struct h2_stream *stream)
{
    if (stream->owned || stream->in_engine)
        return;
    drop_queue(stream);
    stop_withholding(stream);
    stream->session->granted -= stream->granted;
    granted_on_this_thread -= stream->granted;
    head_free_clone(stream->trailers);
    timer_stop(&stream->timer);
    link_remove(&stream->link);
    stream->session->role->free_stream(stream);
}

void h2_stream_reset(struct h2_stream *stream, uint32_t error_code)
{
    if (stream->reset_by_us)
        return;
    stream->given_up = true;
    stream->reset_by_us =
        stream->in_engine && nghttp2_submit_rst_stream(stream->session->engine, NGHTTP2_FLAG_NONE,
                                                       stream->id, error_code) == 0;
    /* Without memory even for this, try again; a stream that never began is cut by the timer. */
    if (!stream->reset_by_us)
        timer_start(&stream->timer, 0);
    task_schedule(&stream->session->work);
}

void h2_stream_own(struct h2_stream *stream)
{
    stream->owned = true;
    stream->session->owned_count++;
    conn_set_idle(stream->session->conn, false);
}

void h2_stream_disown(struct h2_stream *stream)
{
    stream->session->owned_count--;
    task_schedule(&stream->session->work);
    stream->owned = false;
    stream->stream.events = NULL;
    if (stream->in_engine) {
        h2_resume(&stream->stream);
        /* The peer gets a fair time to take what is still queued. */
        if (!timer_is_running(&stream->timer))
            timer_start(&stream->timer, http_options.idle_timeout_ms);
    }
    free_if_unused(stream);
}

void h2_stream_finish(struct h2_stream *stream, enum cut cut, const char *why)
{
    stream->in_engine = false;
    timer_stop(&stream->timer);
    if (stream->stream.events != NULL)
        stream->stream.events->on_cut(stream->stream.owner, cut, why);
    else
        free_if_unused(stream);
}

static size_t window_growth(const struct h2_stream *stream, size_t window)
{
    const struct h2_session *session = stream->session;

    if (buffer_allowance() < BUFFER_BULK || granted_on_this_thread >= buffer_budget() / 8)
        return 0;
    return size_min(size_minus(size_min(window * WINDOW_GROWTH, WINDOW_MAX), window),
                    size_minus(session->budget / 2, session->granted));
}

static void reopen_window(struct h2_stream *stream)
{
    nghttp2_session *engine = stream->session->engine;
    size_t window = NGHTTP2_INITIAL_WINDOW_SIZE + (size_t)stream->granted;

    if (stream->input_ended || stream->received < NGHTTP2_INITIAL_WINDOW_SIZE / 2)
        return;
    int32_t used = nghttp2_session_get_stream_effective_recv_data_length(engine, stream->id);

    if (used < (int32_t)(window / 2))
        return;
    size_t growth = window_growth(stream, window);

    stream->granted += (uint32_t)growth;
    stream->session->granted += growth;
    granted_on_this_thread += growth;
    if (nghttp2_submit_window_update(engine, NGHTTP2_FLAG_NONE, stream->id, used + (int32_t)growth))
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
}

void h2_resume(struct stream *base)
{
    struct h2_stream *stream = stream_of(base);

    if (stream->withheld == 0)
        return;
    if (base->events == NULL || base->events->room(base->owner) > 0) {
        stop_withholding(stream);
        if (stream->in_engine)
            reopen_window(stream);
    } else if (!link_is_listed(&stream->stalled_link)) {
        list_append(&stream->session->stalled, &stream->stalled_link);
    }
}

/* nghttp2 would wait for half of the whole window, which stalled streams may never let happen. */
void h2_reopen_connection_window(struct h2_session *session)
{
    size_t used = (size_t)nghttp2_session_get_effective_recv_data_length(session->engine);
    size_t passed_on = size_minus(used, session->withheld);

    if (passed_on > 0 && passed_on >= size_minus(session->budget, session->withheld) / 8)
        nghttp2_submit_window_update(session->engine, NGHTTP2_FLAG_NONE, 0, (int32_t)passed_on);
}

/* Hundreds of stalled streams would otherwise stop every other on their connection for good. */
static void keep_connection_window_open(struct h2_session *session)
{
    while (session->withheld > session->budget - session->budget / 8 &&
           !list_is_empty(&session->stalled)) {
        struct h2_stream *longest =
            CONTAINER_OF(list_first(&session->stalled), struct h2_stream, stalled_link);

        stop_withholding(longest);
        h2_stream_reset(longest, NGHTTP2_INTERNAL_ERROR);
    }
}

void h2_stream_take_data(struct h2_stream *stream, struct slice bytes)
{
    stream->received += bytes.size;
    stream->withheld += (uint32_t)bytes.size;
    stream->session->withheld += bytes.size;
    if (stream->stream.events != NULL && !stream->given_up)
        stream->stream.events->on_data(stream->stream.owner, (struct piece){ bytes }, false);
    h2_resume(&stream->stream);
    keep_connection_window_open(stream->session);
    /* The peer always has half of the window, since we reopen it at that point. */
    stream->session->promised = size_min(
        h2_is_server(stream->session) && stream->length > 0
            ? size_minus((size_t)stream->length, stream->received)
            : 0,
        size_minus(NGHTTP2_INITIAL_WINDOW_SIZE + (size_t)stream->granted, stream->withheld) / 2);
}

void h2_stream_wake_sender(struct h2_stream *stream)
{
    if (stream->queue.failed ||
        (stream->deferred && stream->in_engine &&
         nghttp2_session_resume_data(stream->session->engine, stream->id) == NGHTTP2_ERR_NOMEM))
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    stream->deferred = false;
    task_schedule(&stream->session->work);
}

void h2_send_data(struct stream *base, struct piece piece, bool end)
{
    struct h2_stream *stream = stream_of(base);

    if (stream->in_engine && !stream->drops_body && !stream->reset_by_us) {
        buffer_append(&stream->queue, piece.bytes);
        stream->session->queued += stream->queue.failed ? 0 : piece.bytes.size;
    }
    stream->output_ended = end && !stream->queue.failed;
    h2_stream_wake_sender(stream);
}

void h2_send_trailers(struct stream *base, const struct head *trailers)
{
    struct h2_stream *stream = stream_of(base);

    stream->trailers = head_clone(trailers);
    stream->queue.failed |= stream->trailers == NULL;
    h2_send_data(base, (struct piece){ 0 }, true);
}

/* As much as the peer's windows let us send at once, but always a little. */
size_t h2_room(struct stream *base)
{
    struct h2_stream *stream = stream_of(base);
    struct h2_session *session = stream->session;
    int32_t window = nghttp2_session_get_stream_remote_window_size(session->engine, stream->id);
    int32_t shared = nghttp2_session_get_remote_window_size(session->engine);
    size_t sendable = 0;

    if (window > 0 && shared > 0 && session->queued < session->budget / 8)
        sendable = size_min(size_min((size_t)window, (size_t)shared), buffer_allowance());
    return size_minus(size_max(sendable, BUFFER_FLOOR), buffer_size(&stream->queue));
}

ssize_t h2_measure_data(nghttp2_session *engine, int32_t id, uint8_t *unused, size_t most,
                        uint32_t *flags, nghttp2_data_source *source, void *session)
{
    struct h2_stream *stream = source->ptr;
    size_t queued = buffer_size(&stream->queue);

    if (queued == 0 && !stream->output_ended) {
        stream->deferred = true;
        return stream->cut_after_queue ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                                       : NGHTTP2_ERR_DEFERRED;
    }
    /* A frame that is one TLS record, header and all, is encrypted from where it lies. */
    if (conn_tls(stream->session->conn) != NULL)
        most = size_min(most, TLS_RECORD_SIZE - H2_FRAME_HEADER_SIZE);
    *flags = queued > 0 ? NGHTTP2_DATA_FLAG_NO_COPY : NGHTTP2_DATA_FLAG_NONE;
    if (queued <= most && stream->output_ended) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (stream->trailers != NULL) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            h2_submit_fields(stream, stream->trailers, false);
        }
    }
    return (ssize_t)size_min(queued, most);
}

int h2_write_data(nghttp2_session *engine, nghttp2_frame *frame, const uint8_t *frame_header,
                  size_t size, nghttp2_data_source *source, void *argument)
{
    struct h2_session *session = argument;
    struct h2_stream *stream = source->ptr;
    struct slice header = { (const char *)frame_header, H2_FRAME_HEADER_SIZE };
    size_t from_queue = size;

    if (buffer_prepend(&stream->queue, header))
        from_queue += header.size;
    else
        conn_write(session->conn, header);
    conn_write(session->conn, slice_first(buffer_view(&stream->queue), from_queue));
    buffer_consume(&stream->queue, from_queue);
    session->queued -= size;
    session->sent_at_once += size;
    h2_session_credit_progress(session);
    if (stream->stream.events == NULL) {
        conn_set_idle(session->conn, false);
        task_schedule(&session->work);
        if (stream->output_ended && buffer_size(&stream->queue) > 0)
            timer_start(&stream->timer, http_options.idle_timeout_ms);
    } else if (buffer_size(&stream->queue) == 0) {
        stream->stream.events->on_writable(stream->stream.owner);
    }
    return conn_room(session->conn) == 0 || session->sent_at_once >= H2_SEND_AT_ONCE
               ? NGHTTP2_ERR_PAUSE
               : 0;
}
