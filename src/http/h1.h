/* What an HTTP/1 connection does in either role: it carries one stream at a time, and reads and
 * writes bodies. h1_server.c and h1_client.c embed it, and deal with heads and with reuse. */
#ifndef SANDGATE_HTTP_H1_H
#define SANDGATE_HTTP_H1_H

#include "http/h1_chunked.h"
#include "http/h1_write.h"
#include "http/stream.h"
#include "net/conn.h"

enum h1_input {
    INPUT_HEAD,
    INPUT_SIZED,
    INPUT_CHUNK_LINE,
    INPUT_CHUNK,
    INPUT_TRAILERS,
    INPUT_UNTIL_END, /* also a tunnel */
    INPUT_COMPLETE,  /* further bytes belong to whatever comes next */
    INPUT_ENDED,     /* the peer will send no more */
};

enum h1_output {
    OUTPUT_HEAD,
    OUTPUT_SIZED,
    OUTPUT_CHUNKED,
    OUTPUT_UNTIL_END, /* also a tunnel */
    OUTPUT_NO_BODY,
    OUTPUT_COMPLETE,
};

struct h1;

struct h1_role {
    struct stream_ops ops;
    enum h1_part incoming;
    /* Sets the input state, and passes the head on. */
    void (*on_head)(struct h1 *h1, struct h1_message *message);
    void (*on_partial_head)(struct h1 *h1);
    void (*on_invalid_head)(struct h1 *h1, struct h1_message *message);
    /* Nothing more can be read. It must see to it that h1_close() is called. */
    void (*on_broken)(struct h1 *h1, enum cut cut, const char *why);
    void (*free)(struct h1 *h1);
};

struct h1 {
    struct stream stream; /* has events while it has an owner */
    struct conn *conn;    /* NULL once closed */
    struct buffer unread; /* an incomplete head, or bytes that came early */
    uint64_t input_left, output_left;
    struct h1_chunked chunked;
    uint32_t head_seen;
    enum h1_input input : 4;
    enum h1_output output : 4;
    bool keep_alive : 1;
    bool tunnel : 1;
    bool was_cut : 1;
    bool surplus : 1; /* bytes follow the message whose end is being passed on */
    bool backlog : 1; /* unread has bytes that have not been looked at */
    bool paused : 1;
    bool bulk : 1;            /* the last read was a large one */
    bool had_medium_body : 1; /* so the next reply is best read in one go, too */
    bool reading : 1;         /* so freeing has to wait */
    bool asked_for_head : 1;
    bool asked_to_connect : 1;

    /* The client role's. Here they take no room, which counts with a million idle streams. */
    bool asked_for_tunnel : 1;
    bool is_plain_tcp : 1;
    bool reused : 1;
    bool heard : 1; /* some of the reply has come */
};

/* Takes conn. */
void h1_init(struct h1 *h1, const struct h1_role *role, struct conn *conn);
/* Bytes that were read before h1 had the connection. */
void h1_feed(struct h1 *h1, struct slice bytes);
/* Closes the connection, and has the role free h1 as soon as that is safe. */
void h1_close(struct h1 *h1, enum conn_ending ending);
/* Ends reading, and tells the owner. */
void h1_cut(struct h1 *h1, enum cut cut, const char *why);

/* Sets the input state from a head's framing. */
void h1_expect_body(struct h1 *h1, const struct h1_message *message, enum h1_input if_unframed);
void h1_start_tunnel(struct h1 *h1);
/* The framing for a head that may have a body; chunked wherever that is allowed and needed. */
struct h1_framing h1_choose_framing(const struct head *head, bool end, bool may_chunk);
void h1_begin_body(struct h1 *h1, const struct h1_framing *framing);

/* The stream_ops that both roles share. */
void h1_send_data(struct stream *stream, struct piece piece, bool end);
void h1_send_trailers(struct stream *stream, const struct head *trailers);
size_t h1_room(struct stream *stream);
void h1_resume(struct stream *stream);

#endif
