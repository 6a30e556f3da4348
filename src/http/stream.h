/* One request and its reply, the same for every HTTP version and for both roles. Each direction is
 * a head (in a reply, perhaps after 1xx heads), data, and an end that may bring trailers. After a
 * 101 both directions are a tunnel's bytes, and an end is a half-close.
 *
 * A codec owns the stream's memory. The owner attaches, and must call stream_close() exactly once,
 * at the latest within on_cut. Two rules keep this simple:
 *  - Calls never raise events. Events come only from the loop, and may make any call.
 *  - Sending never refuses. Instead a source asks its owner for room before it takes more from its
 *    peer, and with none it waits for stream_resume(). So memory per stream is bounded. */
#ifndef SANDGATE_HTTP_STREAM_H
#define SANDGATE_HTTP_STREAM_H

#include "http/head.h"
#include "net/pipe.h"

struct stream;

/* Borrowed bytes, or else a kernel pipe with bytes in it, which the receiver takes over. */
struct piece {
    struct slice bytes;
    struct pipe *pipe;
};

static inline size_t piece_size(struct piece piece)
{
    return piece.pipe != NULL ? piece.pipe->size : piece.bytes.size;
}

enum cut {
    CUT_BROKEN,      /* the peer left, reset or cancelled */
    CUT_MALFORMED,   /* the peer broke the protocol or a limit */
    CUT_UNPROCESSED, /* the server says that it did not act on the request */
    CUT_STALE,       /* a reused connection closed before any of the reply */
    CUT_EXHAUSTED,   /* we ran out of memory */
};

/* Heads and bytes are valid only during the call. */
struct stream_events {
    /* Only for a reply. */
    void (*on_head)(void *owner, const struct head *head, bool end);
    void (*on_data)(void *owner, struct piece piece, bool end);
    /* Also the end. */
    void (*on_trailers)(void *owner, const struct head *trailers);
    /* The stream is over, and what had not ended is incomplete. */
    void (*on_cut)(void *owner, enum cut cut, const char *why);
    /* stream_room() may have grown. */
    void (*on_writable)(void *owner);
    /* How much more the owner would take. An HTTP/2 source may exceed it by its window. */
    size_t (*room)(void *owner);
};

struct stream_ops {
    void (*send_head)(struct stream *stream, const struct head *head, bool end);
    void (*send_data)(struct stream *stream, struct piece piece, bool end);
    void (*send_trailers)(struct stream *stream, const struct head *trailers);
    size_t (*room)(struct stream *stream);
    void (*resume)(struct stream *stream);
    void (*close)(struct stream *stream);
};

struct stream {
    const struct stream_ops *ops;
    const struct stream_events *events;
    void *owner;
    bool takes_pipes; /* set by the codec: send_data accepts them */
    bool gives_pipes; /* set by the owner: on_data may bring them */
};

static inline void stream_attach(struct stream *stream, const struct stream_events *events,
                                 void *owner)
{
    stream->events = events;
    stream->owner = owner;
}

static inline void stream_send_head(struct stream *stream, const struct head *head, bool end)
{
    stream->ops->send_head(stream, head, end);
}

static inline void stream_send_data(struct stream *stream, struct piece piece, bool end)
{
    stream->ops->send_data(stream, piece, end);
}

static inline void stream_send_trailers(struct stream *stream, const struct head *trailers)
{
    stream->ops->send_trailers(stream, trailers);
}

/* How much more should be sent before on_writable. */
static inline size_t stream_room(struct stream *stream)
{
    return stream->ops->room(stream);
}

/* The owner's room may have grown. */
static inline void stream_resume(struct stream *stream)
{
    stream->ops->resume(stream);
}

/* No event follows. What was sent is still delivered; a message of ours that had not ended is cut
 * so that the peer can see it. A server drops the rest of a request that it has answered. */
static inline void stream_close(struct stream *stream)
{
    stream->ops->close(stream);
}

#endif
