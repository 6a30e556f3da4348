/* The server side of HTTP on one thread: takes accepted connections, finds out which version each
 * speaks, and hands every request to a service as a stream. It owns the connections. */
#ifndef SANDGATE_HTTP_SERVER_H
#define SANDGATE_HTTP_SERVER_H

#include <openssl/types.h>

#include "base/address.h"
#include "http/stream.h"

struct conn;
struct http_server;

struct http_peer {
    struct address address;
    bool secure;
};

/* Both calls make the callee the stream's owner: it attaches, or answers and closes at once.
 * The peer outlives the stream. */
struct http_service {
    void (*on_request)(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, bool end);
    /* A request that cannot be served. The head holds whatever was read, and no event follows. */
    void (*on_refusal)(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, unsigned status, const char *why);
};

struct http_entrance {
    SSL_CTX *tls;         /* NULL for cleartext; needed only during the call */
    bool tls_is_optional; /* the client's first byte decides */
    bool expects_proxy;   /* a PROXY protocol header comes first */
};

/* NULL when memory has run out. */
struct http_server *http_server_new(const struct http_service *service, void *owner);
/* Cuts what is still open. Accepts NULL. */
void http_server_free(struct http_server *server);

/* Takes conn. */
void http_server_accept(struct http_server *server, struct conn *conn, const struct address *peer,
                        const struct http_entrance *entrance);
/* Asks every client, now and from now on, to finish what it has begun and go elsewhere. */
void http_server_drain(struct http_server *server);
size_t http_server_connection_count(const struct http_server *server);

#endif
