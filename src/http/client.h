/* The HTTP client for our own calls: small requests, and whole or streamed replies, to one server,
 * over connections that it keeps. It belongs to one thread, and never calls back before it has
 * returned.
 *
 * No request is ever sent twice: whoever knows that one is idempotent may repeat it. */
#ifndef SANDGATE_HTTP_CLIENT_H
#define SANDGATE_HTTP_CLIENT_H

#include "http/head.h"
#include "net/dial.h"

struct http_client;
struct http_call;

/* Copied, with all that it points to. */
struct http_client_options {
    struct dial_target server;
    /* HTTP/2, by prior knowledge or ALPN, where requests share a connection. Otherwise HTTP/1.1. */
    bool http2;
    size_t max_connections; /* further requests wait their turn */
    uint64_t timeout_ms;    /* for a whole call, with that wait */
    size_t max_reply_size;
};

/* Valid during the callback only. */
struct http_reply {
    const struct head *head; /* NULL when the call failed */
    struct slice body;
    const char *failure;
    const struct dial_result *dial; /* if that is what failed */
    const struct head *trailers;    /* NULL when there were none */
};

typedef void http_done_fn(void *owner, const struct http_reply *reply);

/* The parts of a streamed reply, as they come. Each is valid during the callback only. */
struct http_reader {
    void (*on_head)(void *owner, const struct head *head); /* whatever its status */
    void (*on_data)(void *owner, struct slice bytes);      /* never empty */
    http_done_fn *done;                                    /* with an empty body */
};

/* NULL when memory has run out. */
struct http_client *http_client_new(const struct http_client_options *options);
/* Unfinished calls fail now. Not from a callback. Accepts NULL. */
void http_client_free(struct http_client *client);

/* For when the server may have vanished: later calls take new connections. A call's timeout does
 * this too. */
void http_client_reconnect(struct http_client *client);

/* Copies the head, which needs a method and a target, and the body. The authority is the server's
 * unless the head has one. NULL when memory has run out; otherwise done is called exactly once,
 * and the call is gone after that. */
struct http_call *http_client_call(struct http_client *client, const struct head *head,
                                   struct slice body, http_done_fn *done, void *owner);
/* The same, but timeout_ms ends at the reply's head, and max_reply_size does not apply. reader must
 * outlive the call. */
struct http_call *http_client_stream(struct http_client *client, const struct head *head,
                                     struct slice body, const struct http_reader *reader,
                                     void *owner);
/* No callback follows, not even done. Also from the call's own callbacks. Accepts NULL. */
void http_call_cancel(struct http_call *call);

#endif
