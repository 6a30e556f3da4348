/* The client side of an HTTP connection, of either version: something to open streams on. It
 * belongs to its owner, usually a pool, until channel_close() or on_closed. */
#ifndef SANDGATE_HTTP_CHANNEL_H
#define SANDGATE_HTTP_CHANNEL_H

#include "http/stream.h"

struct channel;
struct conn;

/* Unlike a stream's events, these may come from within stream_close(). */
struct channel_events {
    /* channel_vacancies() or channel_is_idle() may have changed. */
    void (*on_change)(void *owner);
    /* The channel is gone. Streams that were open on it are told by their own events. */
    void (*on_closed)(void *owner, enum cut cut, const char *why);
};

struct channel_ops {
    size_t (*vacancies)(const struct channel *channel);
    struct stream *(*open_stream)(struct channel *channel);
    void (*close)(struct channel *channel);
};

struct channel {
    const struct channel_ops *ops;
    const struct channel_events *events;
    void *owner;
    uint32_t stream_count;
    /* How long the server says that it keeps an idle connection; 0 when it does not say. */
    uint16_t idle_seconds;
    /* An HTTP/2 server has to send its settings first, which also proves that it is one. */
    bool ready;
};

/* All three take conn, even when they return NULL for lack of memory. early is what has been read.
 */
struct channel *h1_channel_open(struct conn *conn, const struct channel_events *events,
                                void *owner);
struct channel *h2_channel_open(struct conn *conn, struct slice early,
                                const struct channel_events *events, void *owner);

/* For a server that speaks no HTTP. Its one stream is a tunnel from the start, and has no heads. */
struct channel *tcp_channel_open(struct conn *conn, const struct channel_events *events,
                                 void *owner);

/* How many more streams can be opened now. */
static inline size_t channel_vacancies(const struct channel *channel)
{
    return channel->ops->vacancies(channel);
}

static inline bool channel_is_idle(const struct channel *channel)
{
    return channel->stream_count == 0;
}

/* Needs a vacancy. Attach and send a head at once. NULL when memory has run out. */
static inline struct stream *channel_open_stream(struct channel *channel)
{
    return channel->ops->open_stream(channel);
}

/* Only when none of its streams has an owner. No event follows. */
static inline void channel_close(struct channel *channel)
{
    channel->ops->close(channel);
}

#endif
