/* Reads an HTTP/1 connection, and turns its bytes into a stream's events. */
#include "base/list.h"
#include "http/h1.h"
#include "net/pipe.h"

enum {
    /* Room for a head and a modest body. What a larger body has beyond this can be spliced. */
    HEAD_READ_SIZE = 18 * 1024,
    /* A read of this size shows a fast sender. */
    BULK_SIZE = 16 * 1024,
    /* Below this, copying is cheaper than splicing. */
    SPLICE_SIZE = 96 * 1024,
};

static const struct h1_role *role_of(const struct h1 *h1)
{
    return CONTAINER_OF(h1->stream.ops, const struct h1_role, ops);
}

static bool is_server(const struct h1 *h1)
{
    return role_of(h1)->incoming == H1_REQUEST;
}

void h1_expect_body(struct h1 *h1, const struct h1_message *message, enum h1_input if_unframed)
{
    int64_t length = message->head.content_length;

    h1->had_medium_body = !is_server(h1) && length >= BULK_SIZE && length < SPLICE_SIZE;
    h1->chunked = (struct h1_chunked){ 0 };
    h1->input_left = length > 0 ? (uint64_t)length : 0;
    if (message->chunked)
        h1->input = INPUT_CHUNK_LINE;
    else if (length == LENGTH_UNKNOWN)
        h1->input = if_unframed;
    else
        h1->input = length > 0 ? INPUT_SIZED : INPUT_COMPLETE;
}

void h1_start_tunnel(struct h1 *h1)
{
    h1->tunnel = true;
    h1->keep_alive = false;
    h1->input = INPUT_UNTIL_END;
    h1->output = OUTPUT_UNTIL_END;
    h1_resume(&h1->stream);
}

void h1_cut(struct h1 *h1, enum cut cut, const char *why)
{
    h1->input = INPUT_ENDED;
    h1->keep_alive = false;
    h1->was_cut = true;
    h1->stream.events->on_cut(h1->stream.owner, cut, why);
}

static void pass_data(struct h1 *h1, struct piece piece)
{
    if (h1->input != INPUT_UNTIL_END && (h1->input_left -= piece_size(piece)) == 0)
        h1->input = h1->input == INPUT_CHUNK ? INPUT_CHUNK_LINE : INPUT_COMPLETE;
    h1->stream.events->on_data(h1->stream.owner, piece, h1->input == INPUT_COMPLETE);
}

static void pass_trailers(struct h1 *h1, const struct head *trailers)
{
    h1->input = INPUT_COMPLETE;
    if (trailers->count > 0)
        h1->stream.events->on_trailers(h1->stream.owner, trailers);
    else
        h1->stream.events->on_data(h1->stream.owner, (struct piece){ 0 }, true);
}

/* The take_ functions take bytes off the front, and return false when the rest must wait. */
static bool take_data(struct h1 *h1, struct slice *bytes)
{
    bool sized = h1->input != INPUT_UNTIL_END && h1->input_left < bytes->size;
    struct slice data = sized ? slice_first(*bytes, (size_t)h1->input_left) : *bytes;

    *bytes = slice_skip(*bytes, data.size);
    h1->surplus = bytes->size > 0;
    pass_data(h1, (struct piece){ data });
    return true;
}

static bool take_chunk_line(struct h1 *h1, struct slice *bytes)
{
    enum h1_verdict verdict = h1_chunked_next(&h1->chunked, bytes, &h1->input_left);

    if (verdict == H1_INVALID)
        role_of(h1)->on_broken(h1, CUT_MALFORMED, "the chunked body is not valid");
    else if (verdict == H1_COMPLETE)
        h1->input = h1->input_left > 0 ? INPUT_CHUNK : INPUT_TRAILERS;
    return true;
}

static bool take_fields(struct h1 *h1, struct slice *bytes)
{
    bool is_head = h1->input == INPUT_HEAD;
    enum h1_verdict verdict = H1_PARTIAL;
    struct h1_message message;

    /* The empty line that old clients send after a body does not begin a request. */
    if (is_head && is_server(h1) && slice_starts_with(*bytes, SLICE("\r\n"))) {
        *bytes = slice_skip(*bytes, 2);
        h1->head_seen = 0;
        return true;
    }
    if (h1->head_seen == 0 || h1_may_be_complete(*bytes, h1->head_seen))
        verdict = h1_parse(is_head ? role_of(h1)->incoming : H1_TRAILERS, *bytes, &message);
    else
        message.head = HEAD_EMPTY;

    if (verdict == H1_PARTIAL && is_head && h1->head_seen == 0)
        role_of(h1)->on_partial_head(h1);
    h1->head_seen = verdict == H1_PARTIAL ? (uint32_t)bytes->size : 0;
    if (verdict == H1_COMPLETE) {
        *bytes = slice_skip(*bytes, message.size);
        h1->surplus = bytes->size > 0;
        if (is_head)
            role_of(h1)->on_head(h1, &message);
        else
            pass_trailers(h1, &message.head);
    } else if (verdict == H1_INVALID) {
        if (is_head)
            role_of(h1)->on_invalid_head(h1, &message);
        else
            role_of(h1)->on_broken(h1, CUT_MALFORMED, message.why);
    }
    head_release(&message.head);
    return verdict == H1_COMPLETE;
}

/* A client that pipelines requests gets no more of them read than it reads replies. */
static bool must_wait_for_reader(struct h1 *h1)
{
    return h1->input == INPUT_HEAD && is_server(h1) && conn_room(h1->conn) == 0;
}

static bool take_some(struct h1 *h1, struct slice *bytes)
{
    switch (h1->input) {
    case INPUT_HEAD:
    case INPUT_TRAILERS:
        if (!must_wait_for_reader(h1))
            return take_fields(h1, bytes);
        h1->backlog = true;
        return false;
    case INPUT_SIZED:
    case INPUT_CHUNK:
    case INPUT_UNTIL_END:
        return take_data(h1, bytes);
    case INPUT_CHUNK_LINE:
        return take_chunk_line(h1, bytes);
    case INPUT_COMPLETE:
        h1->backlog = is_server(h1);
        if (!is_server(h1))
            role_of(h1)->on_broken(h1, CUT_MALFORMED, "bytes came after the end of the reply");
        return false;
    case INPUT_ENDED:
        break;
    }
    return false;
}

static void take(struct h1 *h1, struct slice fresh)
{
    bool buffered = buffer_size(&h1->unread) > 0;

    if (buffered)
        buffer_append(&h1->unread, fresh);
    struct slice all = buffered ? buffer_view(&h1->unread) : fresh, rest = all;

    h1->backlog = false;
    while (rest.size > 0 && h1->conn != NULL && !h1->unread.failed && take_some(h1, &rest))
        continue;
    if (buffered)
        buffer_consume(&h1->unread, all.size - rest.size);
    else if (h1->conn != NULL)
        buffer_append(&h1->unread, rest);
    if (h1->unread.failed && h1->conn != NULL && h1->input != INPUT_ENDED)
        role_of(h1)->on_broken(h1, CUT_EXHAUSTED, "out of memory");
}

static void take_end(struct h1 *h1, enum read_result result)
{
    /* What a tunnel carries has its own framing, so a missing close_notify hides nothing. */
    if (h1->input == INPUT_UNTIL_END &&
        (result == READ_END || (result == READ_TRUNCATED && h1->tunnel))) {
        h1->input = INPUT_ENDED;
        h1->stream.events->on_data(h1->stream.owner, (struct piece){ 0 }, true);
    } else {
        role_of(h1)->on_broken(h1, conn_is_exhausted(h1->conn) ? CUT_EXHAUSTED : CUT_BROKEN,
                               result == READ_ERROR ? conn_error_text(h1->conn)
                                                    : "the connection closed early");
    }
}

static size_t read_allowance(struct h1 *h1)
{
    switch (h1->input) {
    case INPUT_HEAD:
        return must_wait_for_reader(h1)
                   ? 0
                   : size_min(HEAD_READ_SIZE + (h1->had_medium_body ? SPLICE_SIZE : 0),
                              buffer_allowance());
    case INPUT_COMPLETE:
        /* Reading on is how we see the peer leave. */
        return size_minus(BUFFER_FLOOR, buffer_size(&h1->unread));
    case INPUT_ENDED:
        return 0;
    case INPUT_SIZED:
    case INPUT_CHUNK_LINE:
    case INPUT_CHUNK:
    case INPUT_TRAILERS:
    case INPUT_UNTIL_END:
        break;
    }
    return h1->stream.events->room(h1->stream.owner);
}

/* How much may be spliced; 0 to copy. */
static size_t splice_allowance(const struct h1 *h1)
{
    if (!h1->stream.gives_pipes || !h1->stream.takes_pipes)
        return 0;
    if (h1->input == INPUT_UNTIL_END)
        return h1->bulk ? PIPE_CAPACITY : 0;
    if ((h1->input != INPUT_SIZED && h1->input != INPUT_CHUNK) || h1->input_left < SPLICE_SIZE)
        return 0;
    return h1->input_left < PIPE_CAPACITY ? (size_t)h1->input_left : PIPE_CAPACITY;
}

/* False if nothing came. That proves nothing: at TCP's urgent mark, which only a plain read gets
 * past, splice() reports that the socket is dry or has ended. */
static bool splice_once(struct h1 *h1)
{
    size_t most = splice_allowance(h1);
    struct pipe *pipe = most > 0 ? pipe_take() : NULL;

    if (pipe == NULL || conn_read_to_pipe(h1->conn, most, pipe) != READ_DATA) {
        pipe_release(pipe);
        return false;
    }
    h1->bulk = pipe->size >= BULK_SIZE;
    h1->surplus = false;
    pass_data(h1, (struct piece){ .pipe = pipe });
    return true;
}

static void read_once(struct h1 *h1, size_t most)
{
    struct slice bytes;

    if (splice_once(h1))
        return;
    enum read_result result = conn_read(h1->conn, most, &bytes);

    if (result == READ_DATA) {
        h1->bulk = bytes.size >= BULK_SIZE;
        take(h1, bytes);
    } else if (result != READ_WAIT) {
        take_end(h1, result);
    }
}

/* A large body is usually there with its head, and the two are best sent on together. A request's
 * has to wait for its upstream, which is found later in the turn. */
static void read_head_and_body(struct h1 *h1, size_t most)
{
    read_once(h1, most);
    if (h1->conn == NULL || !h1->bulk || h1->input != INPUT_SIZED)
        return;
    if (is_server(h1))
        conn_resume_this_turn(h1->conn);
    else if ((most = read_allowance(h1)) > 0)
        read_once(h1, most);
}

/* A client that leaves cancels its request. A server that leaves may still have a whole reply in
 * the socket, which is read in due course. */
static void check_on_paused_peer(struct h1 *h1)
{
    if ((is_server(h1) || h1->input == INPUT_ENDED) && conn_peer_left(h1->conn, !h1->tunnel))
        role_of(h1)->on_broken(h1, CUT_BROKEN, "the connection closed early");
}

static void finish_reading(struct h1 *h1)
{
    h1->reading = false;
    if (h1->conn == NULL) {
        buffer_clear(&h1->unread);
        role_of(h1)->free(h1);
    }
}

static void on_readable(void *owner)
{
    struct h1 *h1 = owner;
    size_t most = read_allowance(h1);
    bool was_bulk = h1->bulk;

    h1->reading = true;
    h1->paused = most == 0;
    if (h1->paused) {
        check_on_paused_peer(h1);
    } else if (h1->backlog && h1->input != INPUT_COMPLETE) {
        conn_resume(h1->conn);
        take(h1, (struct slice){ 0 });
    } else if (h1->input == INPUT_HEAD) {
        read_head_and_body(h1, most);
    } else {
        read_once(h1, most);
    }
    /* Only for replies: uploads measured dearer with it. */
    if (h1->conn != NULL && !is_server(h1) && (h1->bulk || was_bulk))
        conn_expect_bulk(h1->conn, h1->bulk && h1->input == INPUT_SIZED ? h1->input_left : 0);
    finish_reading(h1);
}

void h1_feed(struct h1 *h1, struct slice bytes)
{
    h1->reading = true;
    take(h1, bytes);
    finish_reading(h1);
}

void h1_resume(struct stream *stream)
{
    struct h1 *h1 = CONTAINER_OF(stream, struct h1, stream);

    if (h1->input == INPUT_ENDED || !(h1->paused || (h1->backlog && h1->input != INPUT_COMPLETE)))
        return;
    h1->paused = false;
    conn_resume(h1->conn);
}

static void on_drained(void *owner)
{
    struct h1 *h1 = owner;

    if (h1->stream.events != NULL)
        h1->stream.events->on_writable(h1->stream.owner);
    else
        h1_resume(&h1->stream);
}

void h1_init(struct h1 *h1, const struct h1_role *role, struct conn *conn)
{
    static const struct conn_handler handler = { on_readable, on_drained };

    *h1 = (struct h1){ .stream = { .ops = &role->ops, .takes_pipes = conn_tls(conn) == NULL },
                       .conn = conn };
    conn_set_handler(conn, &handler, h1);
}

void h1_close(struct h1 *h1, enum conn_ending ending)
{
    conn_close(h1->conn, ending);
    h1->conn = NULL;
    if (!h1->reading)
        finish_reading(h1);
}
