/* What the server and each kind of client connection know of one another. */
#ifndef SANDGATE_HTTP_SERVER_CONN_H
#define SANDGATE_HTTP_SERVER_CONN_H

#include "base/list.h"
#include "http/server.h"

/* How long a client gets to notice a drain, while a request of its may already be on the way. */
enum {
    DRAIN_NOTICE_MS = 2000
};

struct http_server {
    const struct http_service *service;
    void *owner;
    struct link conns;
    size_t conn_count;
    bool draining;
};

/* Embedded in each connection. */
struct server_conn {
    const struct server_conn_ops *ops;
    struct http_server *server; /* NULL once it has left */
    struct link link;
    struct http_peer peer;
};

struct server_conn_ops {
    void (*drain)(struct server_conn *member);
    /* Cuts the connection, which must leave the server at once. */
    void (*abort)(struct server_conn *member);
};

void server_conn_join(struct server_conn *member, const struct server_conn_ops *ops,
                      struct http_server *server, const struct http_peer *peer);
/* Harmless when repeated. */
void server_conn_leave(struct server_conn *member);

/* Each takes conn, with the bytes that have been read from it, and the time left for a head. */
void h1_serve(struct http_server *server, struct conn *conn, const struct http_peer *peer,
              struct slice first, uint64_t time_left_ms);
void h2_serve(struct http_server *server, struct conn *conn, const struct http_peer *peer,
              struct slice first, uint64_t time_left_ms);

#endif
