#include "transcript.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/invariant.h"
#include "http/channel.h"
#include "http/server_conn.h"
#include "net/conn.h"
#include "net/loop.h"

enum {
    TURNS_MAX = 1000
};

struct scribe {
    struct buffer text;
    struct stream *stream;
    bool is_server;
};

void transcribe_head(struct buffer *text, const struct head *head)
{
    buffer_append(text, SLICE("["));
    if (head->status != 0)
        buffer_printf(text, "%u %.*s", head->status, SLICE_ARGS(head->reason));
    else if (head->method.size > 0)
        buffer_printf(text, "%.*s %.*s %.*s", SLICE_ARGS(head->method), SLICE_ARGS(head->target),
                      SLICE_ARGS(head->authority));
    if (head->upgrade.size > 0)
        buffer_printf(text, " upgrade=%.*s", SLICE_ARGS(head->upgrade));
    for (uint32_t i = 0; i < head->count; i++) {
        const struct field *field = &head->fields[i];

        /* The first line has the host. */
        if (field->id != FIELD_HOST || head->status != 0)
            buffer_printf(text, "|%.*s: %.*s", SLICE_ARGS(field->name), SLICE_ARGS(field->value));
    }
    buffer_append(text, SLICE("]"));
}

static void finish(struct scribe *scribe)
{
    buffer_append(&scribe->text, SLICE("[end]"));
    if (scribe->is_server)
        stream_send_head(scribe->stream,
                         &(struct head){ .status = 204, .content_length = LENGTH_UNKNOWN }, true);
    stream_close(scribe->stream);
}

static void on_head(void *owner, const struct head *head, bool end)
{
    transcribe_head(&((struct scribe *)owner)->text, head);
    if (end)
        finish(owner);
}

static void on_data(void *owner, struct piece piece, bool end)
{
    buffer_append(&((struct scribe *)owner)->text, piece.bytes);
    if (end)
        finish(owner);
}

static void on_trailers(void *owner, const struct head *trailers)
{
    on_head(owner, trailers, true);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    struct scribe *scribe = owner;

    buffer_append(&scribe->text, cut == CUT_MALFORMED ? SLICE("[malformed]") : SLICE("[cut]"));
    stream_close(scribe->stream);
}

static void ignore(void *owner)
{
}

static size_t room(void *owner)
{
    return BUFFER_BULK;
}

static void attach(struct scribe *scribe, struct stream *stream)
{
    static const struct stream_events events = {
        on_head, on_data, on_trailers, on_cut, ignore, room
    };

    scribe->stream = stream;
    stream_attach(stream, &events, scribe);
}

static void on_request(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, bool end)
{
    attach(owner, stream);
    on_head(owner, head, end || head_asks_for_tunnel(head));
}

static void on_refusal(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, unsigned status, const char *why)
{
    buffer_printf(&((struct scribe *)owner)->text, "[refused %u]", status);
    stream_close(stream);
}

static void on_closed(void *owner, enum cut cut, const char *why)
{
}

static void ask(struct scribe *scribe, struct conn *conn)
{
    static const struct channel_events events = { ignore, on_closed };
    const struct head request = { SLICE_INIT("GET"), SLICE_INIT("/"), SLICE_INIT("h"),
                                  .content_length = LENGTH_UNKNOWN };
    struct channel *channel = h1_channel_open(conn, &events, scribe);

    INVARIANT(channel != NULL);
    attach(scribe, channel_open_stream(channel));
    stream_send_head(scribe->stream, &request, true);
}

static void turn(int fd)
{
    char ignored[4096];

    loop_turn(false);
    while (recv(fd, ignored, sizeof ignored, 0) == sizeof ignored)
        continue;
}

static void feed(int fd, struct slice bytes, struct pieces pieces)
{
    turn(fd);
    for (size_t size = pieces.first; bytes.size > 0 && conn_count() > 0; size = pieces.later) {
        ssize_t sent = send(fd, bytes.data, size_min(size, bytes.size), MSG_NOSIGNAL);

        bytes = slice_skip(bytes, sent > 0 ? (size_t)sent : 0);
        turn(fd);
    }
    shutdown(fd, SHUT_WR);
    for (int turns = 0; conn_count() > 0; turns++) {
        INVARIANT(turns < TURNS_MAX);
        turn(fd);
    }
}

struct buffer transcribe(enum h1_part part, struct slice bytes, struct pieces pieces)
{
    static const struct http_service service = { on_request, on_refusal };
    struct scribe scribe = { .is_server = part == H1_REQUEST };
    struct http_server *server = http_server_new(&service, &scribe);
    int ends[2];

    INVARIANT(server != NULL && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct conn *conn = conn_open(ends[0]);

    INVARIANT(conn != NULL);
    if (scribe.is_server)
        h1_serve(server, conn, &(struct http_peer){ 0 }, SLICE(""), INT32_MAX);
    else
        ask(&scribe, conn);
    feed(ends[1], bytes, pieces);
    close(ends[1]);
    http_server_free(server);
    INVARIANT(!scribe.text.failed);
    return scribe.text;
}
