/* What an HTTP/2 connection does in either role, on top of nghttp2. h2_server.c and h2_client.c
 * embed a session and its streams, and deal with heads and with when to close.
 *
 * nghttp2 runs only from the loop: on input, and in a task that sends what a turn has submitted,
 * at its end or, if that is much, from the line for bulk. A stream is freed when both nghttp2 and
 * its owner have closed it, and a session after its last stream. */
#ifndef SANDGATE_HTTP_H2_H
#define SANDGATE_HTTP_H2_H

#include <nghttp2/nghttp2.h>

#include "http/stream.h"
#include "net/conn.h"
#include "net/loop.h"
#include "net/timer.h"

enum {
    H2_FRAME_HEADER_SIZE = 9,
    /* Each frame is noise, and progress makes up for a few. */
    H2_NOISE_PER_PROGRESS = 8,
    /* After this much data, a session lets others have the thread. */
    H2_SEND_AT_ONCE = BUFFER_BULK + BUFFER_BULK / 4
};

#define H2_HEAD_TOO_LARGE "the head is too large"

enum h2_pseudo {
    H2_NOT_PSEUDO = 0,
    H2_STATUS = 1 << 0,
    H2_METHOD = 1 << 1,
    H2_SCHEME = 1 << 2,
    H2_PATH = 1 << 3,
    H2_AUTHORITY = 1 << 4,
    H2_PROTOCOL = 1 << 5,
};

/* The header block being received. An extended CONNECT's protocol is the head's upgrade. */
struct h2_fields {
    struct head head;
    struct buffer text;
    size_t size;
    uint8_t pseudo; /* the set of those that it has */
    bool open;
    bool oversized, path_oversized;
};

/* Where the input stands among its frames. */
struct h2_screen {
    uint32_t rest;            /* bytes before the next frame */
    int32_t highest_reset_id; /* up to it, frames may have been under way when we reset */
    uint8_t start[H2_FRAME_HEADER_SIZE + 4];
    uint8_t seen;
};

struct h2_session {
    const struct h2_role *role;
    nghttp2_session *engine;
    struct conn *conn; /* NULL once the session has ended */
    struct task work, send;
    struct link streams;
    struct link stalled; /* those whose owner has no room, the longest first */
    struct h2_fields fields;
    struct h2_screen screen;
    size_t queued; /* bytes that streams wait to send */
    size_t sent_at_once;
    size_t withheld; /* bytes received whose window has not been given back */
    size_t granted;  /* by how much streams' windows have grown */
    size_t budget;
    size_t promised;    /* what the last stream to bring data has announced, and has a window for */
    size_t owned_count; /* of streams */
    size_t unsent_heads, unsent_head_bytes; /* in nghttp2's queue */
    uint32_t noise, noise_second;
    bool resize_failed;
    void *kept_block;
};

struct h2_stream {
    struct stream stream; /* has events while it has an owner */
    struct h2_session *session;
    struct link link, stalled_link;
    struct buffer queue;
    struct head *trailers; /* to send after the queue */
    struct timer timer;    /* for a stream that has no owner, or no engine, to end it */
    const char *fault;     /* why we reset it for the peer's sake */
    uint64_t received;
    int64_t length; /* of the body that is being received */
    int32_t id;
    uint32_t withheld, granted;
    bool owned : 1;
    bool in_engine : 1;
    bool has_final_head : 1; /* received */
    bool input_ended : 1;
    bool output_ended : 1; /* by the owner; the queue may not be empty yet */
    bool deferred : 1;
    bool asked_for_head : 1;
    bool has_priority : 1;
    bool drops_body : 1;
    bool cut_after_queue : 1;
    bool reset_by_peer : 1;
    bool given_up : 1; /* so nothing more is passed on, even if the reset has to wait for memory */
    bool reset_by_us : 1;
    bool reset_is_due : 1; /* and the timer says when we stop waiting for it to be sent */
};

struct h2_role {
    /* A stream for a request that the peer begins, or NULL to refuse it. NULL in a client. */
    struct h2_stream *(*accept_stream)(struct h2_session *session, int32_t id);
    /* A head is in session->fields. */
    void (*on_head)(struct h2_stream *stream, bool end);
    /* Any frame, after the common code has dealt with it. stream may be NULL. */
    void (*on_frame)(struct h2_session *session, struct h2_stream *stream,
                     const nghttp2_frame *frame);
    /* May be NULL. */
    void (*on_goaway_sent)(struct h2_session *session);
    /* The stream has left the session's list. Frees it. */
    void (*free_stream)(struct h2_stream *stream);
    /* At the end of each turn in which anything happened, before sending. */
    void (*on_turn)(struct h2_session *session);
    /* Once, before the streams are cut. */
    void (*on_end)(struct h2_session *session, enum cut cut, const char *why);
    void (*free)(struct h2_session *session);
};

static inline bool h2_is_server(const struct h2_session *session)
{
    return session->role->accept_stream != NULL;
}

/* h2_session.c */

/* Takes conn. On failure the session has ended, and frees itself. */
bool h2_session_start(struct h2_session *session, const struct h2_role *role, struct conn *conn);
void h2_session_feed(struct h2_session *session, struct slice bytes);
/* Harmless when repeated. Raises the streams' events, so call it only from the loop, or when no
 * stream has an owner. */
void h2_session_end(struct h2_session *session, enum cut cut, const char *why);
/* Sends a GOAWAY that says why, in under 200 bytes, and ends. */
void h2_session_abandon(struct h2_session *session, uint32_t error_code, const char *why);
/* Counts work that the peer caused for nothing; too much of it ends the session. */
void h2_session_add_noise(struct h2_session *session, uint32_t amount);

static inline void h2_session_credit_progress(struct h2_session *session)
{
    session->noise = (uint32_t)size_minus(session->noise, H2_NOISE_PER_PROGRESS);
}

/* How much memory the heads of one direction may hold while they wait. */
static inline size_t h2_head_budget(const struct h2_session *session)
{
    return buffer_memory_is_short() ? BUFFER_BULK : session->budget / 2;
}

/* h2_frames.c */

void h2_set_callbacks(nghttp2_session_callbacks *callbacks);

/* h2_screen.c */

/* How many of the bytes nghttp2 may have next; 0 for a protocol error. */
size_t h2_screen(struct h2_session *session, struct slice bytes);
void h2_screen_note_reset(struct h2_session *session, int32_t id);

/* h2_rules.c: each check returns what is wrong, or NULL. */

enum h2_pseudo h2_pseudo_identify(struct slice name);
/* Before the field is added. */
const char *h2_check_pseudo_field(const struct h2_fields *fields, enum h2_pseudo pseudo,
                                  struct slice value);
const char *h2_check_field(const struct field *field);
/* The whole of session->fields. For a head, this also sets its length and the stream's. */
const char *h2_check_block(struct h2_stream *stream, bool end);
/* Before more bytes are counted as received. */
const char *h2_check_body(const struct h2_stream *stream, size_t more, bool end);

/* h2_fields.c */

/* Returns why the block is not worth decoding any further, or NULL. */
const char *h2_fields_add(struct h2_fields *fields, struct slice name, struct slice value);
void h2_fields_clear(struct h2_fields *fields);
/* Submits a request, a reply or trailers, and resets or fails the stream if it cannot. */
void h2_submit_fields(struct h2_stream *stream, const struct head *head, bool has_body);

/* A head has left nghttp2's queue, sent or not. */
void h2_forget_unsent_head(struct h2_session *session, const nghttp2_headers *frame);

/* h2_stream.c */

void h2_stream_init(struct h2_stream *stream, struct h2_session *session,
                    const struct stream_ops *ops);
struct h2_stream *h2_stream_find(struct h2_session *session, int32_t id);
void h2_stream_reset(struct h2_stream *stream, uint32_t error_code);
void h2_stream_own(struct h2_stream *stream);
/* The owner has closed it. The stream may be freed by this. */
void h2_stream_disown(struct h2_stream *stream);
/* nghttp2 is done with it. The stream may be freed by this. */
void h2_stream_finish(struct h2_stream *stream, enum cut cut, const char *why);
void h2_stream_wake_sender(struct h2_stream *stream);
void h2_stream_take_data(struct h2_stream *stream, struct slice bytes);
void h2_reopen_connection_window(struct h2_session *session);

/* nghttp2's callbacks for DATA. */
ssize_t h2_measure_data(nghttp2_session *engine, int32_t id, uint8_t *unused, size_t most,
                        uint32_t *flags, nghttp2_data_source *source, void *session);
int h2_write_data(nghttp2_session *engine, nghttp2_frame *frame, const uint8_t *frame_header,
                  size_t size, nghttp2_data_source *source, void *session);

/* The stream_ops that both roles share. */
void h2_send_data(struct stream *stream, struct piece piece, bool end);
void h2_send_trailers(struct stream *stream, const struct head *trailers);
size_t h2_room(struct stream *stream);
void h2_resume(struct stream *stream);

#endif
