/* A connected socket, with or without TLS. It has one owner, who reads when told that it is
 * readable, may write at any time, and ends by calling conn_close().
 *
 * No function here calls the handler: that happens only from the loop. Written bytes gather, and
 * go out in one system call at the end of the turn, or sooner in bulk. A quiet connection holds no
 * buffer. */
#ifndef SANDGATE_NET_CONN_H
#define SANDGATE_NET_CONN_H

#include "base/buffer.h"

struct conn;
struct pipe;
struct ssl_st;

enum {
    TLS_RECORD_SIZE = 16 * 1024
};

struct conn_handler {
    /* Read once or twice, or not at all. Not reading pauses the connection until conn_resume(),
     * though more calls may come, so that the owner can ask conn_peer_left(). */
    void (*on_readable)(void *owner);
    /* All that was written has gone to the kernel. May be NULL. */
    void (*on_drained)(void *owner);
};

enum read_result {
    READ_DATA,
    READ_WAIT,
    READ_END,       /* the peer finished sending */
    READ_TRUNCATED, /* the same, but over TLS and without close_notify, so it may be forged */
    READ_ERROR,     /* a failed write is reported here too, after the bytes that came before it */
};

enum conn_ending {
    CONN_FINISH,   /* deliver what was written, end cleanly, and wait for the peer to end too */
    CONN_TRUNCATE, /* the same without TLS's close_notify */
    CONN_RESET,    /* one last try to deliver, then a TCP reset */
    CONN_ABORT,    /* a TCP reset, and what has not gone yet never will */
    CONN_DROP,     /* one last try to deliver, then close at once */
};

/* Takes the non-blocking socket, even when it returns NULL. Set a handler before the turn ends. */
struct conn *conn_open(int fd);
void conn_set_handler(struct conn *conn, const struct conn_handler *handler, void *owner);
/* The handler is not called again. The memory lasts until the end of the turn. */
void conn_close(struct conn *conn, enum conn_ending ending);

/* *bytes is valid until this thread's next read. Over TLS it may exceed most by one record. */
enum read_result conn_read(struct conn *conn, size_t most, struct slice *bytes);
/* Reads into an empty pipe instead. Not for TLS. */
enum read_result conn_read_to_pipe(struct conn *conn, size_t most, struct pipe *pipe);
/* Looks at bytes and leaves them to be read. Not for TLS. */
enum read_result conn_peek(struct conn *conn, size_t most, struct slice *bytes);
/* Has on_readable called on the next turn. */
void conn_resume(struct conn *conn);
/* The same, but still in this turn, after the tasks that are scheduled already. */
void conn_resume_this_turn(struct conn *conn);
/* The peer is sending fast, and has promised this many more bytes: on_readable may wait a few
 * milliseconds for more of them. Say so again after each read; 0 ends it. */
void conn_expect_bulk(struct conn *conn, uint64_t promised);
/* For a paused owner: has the peer reset the connection, or (if that counts) finished sending? */
bool conn_peer_left(struct conn *conn, bool end_counts);
/* Words for the last READ_ERROR. */
const char *conn_error_text(const struct conn *conn);
/* Has it failed for lack of our own memory? */
bool conn_is_exhausted(const struct conn *conn);

void conn_write(struct conn *conn, struct slice bytes);
/* To write in place: append to this buffer, which is then sent like any other bytes. */
struct buffer *conn_output(struct conn *conn);
/* Takes the pipe. Not for TLS. */
void conn_write_pipe(struct conn *conn, struct pipe *pipe);
/* Ends our direction once everything written has gone. */
void conn_half_close(struct conn *conn);
/* Bytes written that the kernel has not taken yet. */
size_t conn_unsent(const struct conn *conn);
/* Has the kernel taken any bytes since the last call? */
bool conn_has_sent_since_asked(struct conn *conn);
/* How much more should be written before on_drained. Writing never refuses. */
size_t conn_room(const struct conn *conn);

/* Takes ssl, and speaks TLS from here on. Reading drives the handshake. */
bool conn_start_tls(struct conn *conn, struct ssl_st *ssl);
/* NULL without TLS. */
struct ssl_st *conn_tls(const struct conn *conn);

/* The process may have this many connections open, over all threads. */
void conn_set_limit(size_t most);
size_t conn_count(void);
/* Three quarters of the limit are in use, and few of this thread's are idle. */
bool conn_supply_is_short(void);
/* An idle connection is one that can be lost without failing a request. */
void conn_set_idle(struct conn *conn, bool idle);
/* Is there room for one more? If not, it first tries to end this thread's longest-idle one, whose
 * owner then reads an error. Clients stop short of the limit, to leave room for upstreams. */
bool conn_make_room(bool for_client);
/* The same question, without ending any. */
bool conn_has_room(bool for_client);

/* For the loop. */
bool conns_open(void);
void conns_close(void);

#endif
