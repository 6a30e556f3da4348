/* Frames and sends the body of an HTTP/1 message. */
#include "base/list.h"
#include "http/h1.h"
#include "net/pipe.h"

struct h1_framing h1_choose_framing(const struct head *head, bool end, bool may_chunk)
{
    /* HTTP/2 allows a length and trailers together; here only chunks can carry trailers. */
    bool has_trailers = head->version == HTTP_2 && head_has(head, FIELD_TRAILER);

    if (!end && may_chunk && (head->content_length == LENGTH_UNKNOWN || has_trailers))
        return (struct h1_framing){ .content_length = LENGTH_UNKNOWN, .chunked = true };
    return (struct h1_framing){ .content_length = head->content_length };
}

void h1_begin_body(struct h1 *h1, const struct h1_framing *framing)
{
    if (framing->chunked)
        h1->output = OUTPUT_CHUNKED;
    else
        h1->output = framing->content_length == LENGTH_UNKNOWN ? OUTPUT_UNTIL_END : OUTPUT_SIZED;
    h1->output_left = (uint64_t)framing->content_length;
}

static void end_body(struct h1 *h1, const struct head *trailers)
{
    if (h1->output == OUTPUT_CHUNKED)
        h1_write_last_chunk(conn_output(h1->conn), trailers);
    else if (h1->output == OUTPUT_UNTIL_END)
        conn_half_close(h1->conn);
    /* A body that falls short of its length stays incomplete, and so is cut when closed. */
    if (h1->output != OUTPUT_SIZED || h1->output_left == 0)
        h1->output = OUTPUT_COMPLETE;
}

static bool accepts(const struct h1 *h1, size_t size)
{
    return h1->output == OUTPUT_CHUNKED || h1->output == OUTPUT_UNTIL_END ||
           (h1->output == OUTPUT_SIZED && size <= h1->output_left);
}

void h1_send_data(struct stream *stream, struct piece piece, bool end)
{
    struct h1 *h1 = CONTAINER_OF(stream, struct h1, stream);
    size_t size = piece_size(piece);

    if (size > 0 && accepts(h1, size)) {
        h1->output_left -= size;
        if (h1->output == OUTPUT_CHUNKED)
            h1_write_chunk_size(conn_output(h1->conn), size);
        if (piece.pipe != NULL)
            conn_write_pipe(h1->conn, piece.pipe);
        else
            conn_write(h1->conn, piece.bytes);
        if (h1->output == OUTPUT_CHUNKED)
            conn_write(h1->conn, SLICE("\r\n"));
    } else {
        pipe_release(piece.pipe);
    }
    if (end)
        end_body(h1, NULL);
}

void h1_send_trailers(struct stream *stream, const struct head *trailers)
{
    end_body(CONTAINER_OF(stream, struct h1, stream), trailers);
}

size_t h1_room(struct stream *stream)
{
    return conn_room(CONTAINER_OF(stream, struct h1, stream)->conn);
}
