/* The client's role on an HTTP/2 connection. */
#include "base/block.h"
#include "http/channel.h"
#include "http/h2.h"
#include "http/syntax.h"

enum {
    /* Servers close a connection on which about a thousand streams were cancelled in a burst. */
    CANCELS_MAX = 200,
};

struct h2_client {
    struct h2_session session;
    struct channel channel; /* has events until its owner has heard the last of it */
    struct buffer early;    /* what the dial had read, until the loop can feed it in */
    size_t stream_limit;
    unsigned cancels;
    bool retired;
    bool changed;
};

static struct h2_client *client_of(struct h2_session *session)
{
    return CONTAINER_OF(session, struct h2_client, session);
}

static void on_head(struct h2_stream *stream, bool end)
{
    struct h2_fields *fields = &stream->session->fields;
    struct head *head = &fields->head;

    stream->has_final_head = head->status >= 200;
    if (stream->stream.events == NULL)
        return;
    if (head->failed) {
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
        return;
    }
    head_remove(head, HOP_BY_HOP_FIELDS | FIELD_BIT(FIELD_TE));
    stream->stream.events->on_head(stream->stream.owner, head, end);
}

static void send_head(struct stream *base, const struct head *head, bool end)
{
    struct h2_stream *stream = CONTAINER_OF(base, struct h2_stream, stream);

    stream->output_ended = end;
    stream->asked_for_head = slice_equals(head->method, SLICE("HEAD"));
    h2_submit_fields(stream, head, !end);
}

static void close_stream(struct stream *base)
{
    struct h2_stream *stream = CONTAINER_OF(base, struct h2_stream, stream);
    struct h2_client *self = client_of(stream->session);

    if (stream->in_engine && !(stream->input_ended && stream->output_ended)) {
        h2_stream_reset(stream, stream->output_ended ? NGHTTP2_CANCEL : NGHTTP2_INTERNAL_ERROR);
        self->retired |= ++self->cancels >= CANCELS_MAX;
    }
    h2_stream_disown(stream);
}

static void free_stream(struct h2_stream *stream)
{
    struct h2_client *self = client_of(stream->session);

    self->channel.stream_count--;
    self->changed = true;
    block_free(stream);
}

static void on_frame(struct h2_session *session, struct h2_stream *stream,
                     const nghttp2_frame *frame)
{
    struct h2_client *self = client_of(session);

    if (frame->hd.type == NGHTTP2_SETTINGS) {
        /* With no more than this, even all of them stalled cannot fill the connection's window. */
        size_t affordable = size_max(session->budget / 2 / (NGHTTP2_INITIAL_WINDOW_SIZE + 1), 1);

        self->stream_limit = size_min(nghttp2_session_get_remote_settings(
                                          session->engine, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS),
                                      affordable);
        self->channel.ready = self->changed = true;
    } else if (frame->hd.type == NGHTTP2_GOAWAY) {
        self->retired = self->changed = true;
    }
}

static void on_turn(struct h2_session *session)
{
    struct h2_client *self = client_of(session);
    struct channel *channel = &self->channel;

    if (buffer_size(&self->early) > 0) {
        h2_session_feed(session, buffer_view(&self->early));
        buffer_clear(&self->early);
    }
    if (!self->changed || session->conn == NULL)
        return;
    self->changed = false;
    if (channel_is_idle(channel) && self->retired) {
        h2_session_abandon(session, NGHTTP2_NO_ERROR, "it takes no more requests");
        return;
    }
    conn_set_idle(session->conn, channel_is_idle(channel));
    channel->events->on_change(channel->owner);
}

static void on_end(struct h2_session *session, enum cut cut, const char *why)
{
    struct channel *channel = &client_of(session)->channel;

    if (channel->events != NULL)
        channel->events->on_closed(channel->owner, cut, why);
}

static void free_client(struct h2_session *session)
{
    buffer_clear(&client_of(session)->early);
    block_free(client_of(session));
}

static size_t vacancies(const struct channel *channel)
{
    const struct h2_client *self = CONTAINER_OF(channel, struct h2_client, channel);

    if (self->retired || !nghttp2_session_check_request_allowed(self->session.engine))
        return 0;
    return size_minus(self->stream_limit, channel->stream_count);
}

static struct stream *open_stream(struct channel *channel)
{
    static const struct stream_ops ops = { send_head, h2_send_data, h2_send_trailers,
                                           h2_room,   h2_resume,    close_stream };
    struct h2_client *self = CONTAINER_OF(channel, struct h2_client, channel);
    struct h2_stream *stream = block_zeroed(sizeof *stream);

    if (stream == NULL)
        return NULL;
    h2_stream_init(stream, &self->session, &ops);
    h2_stream_own(stream);
    channel->stream_count++;
    return &stream->stream;
}

static void close_channel(struct channel *channel)
{
    channel->events = NULL;
    h2_session_abandon(&CONTAINER_OF(channel, struct h2_client, channel)->session, NGHTTP2_NO_ERROR,
                       "it is not needed");
}

struct channel *h2_channel_open(struct conn *conn, struct slice early,
                                const struct channel_events *events, void *owner)
{
    static const struct h2_role role = { .on_head = on_head,
                                         .on_frame = on_frame,
                                         .free_stream = free_stream,
                                         .on_turn = on_turn,
                                         .on_end = on_end,
                                         .free = free_client };
    static const struct channel_ops ops = { vacancies, open_stream, close_channel };
    struct h2_client *self = block_zeroed(sizeof *self);

    if (self == NULL) {
        conn_close(conn, CONN_DROP);
        return NULL;
    }
    if (!h2_session_start(&self->session, &role, conn))
        return NULL;
    self->channel = (struct channel){ &ops, events, owner };
    buffer_append(&self->early, early);
    return &self->channel;
}
