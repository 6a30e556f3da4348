#include "http/server.h"

#include <openssl/ssl.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/log.h"
#include "http/options.h"
#include "http/server_conn.h"
#include "net/conn.h"
#include "net/proxy_protocol.h"
#include "net/timer.h"
#include "net/tls.h"

/* A connection that has not shown yet which HTTP it speaks. */
struct newcomer {
    struct server_conn member;
    struct conn *conn;
    struct timer deadline;
    SSL *ssl; /* until the PROXY header is out of the way */
    struct buffer seen;
    bool expects_proxy, may_begin_tls;
};

void server_conn_join(struct server_conn *member, const struct server_conn_ops *ops,
                      struct http_server *server, const struct http_peer *peer)
{
    *member = (struct server_conn){ .ops = ops, .server = server, .peer = *peer };
    list_append(&server->conns, &member->link);
    server->conn_count++;
}

void server_conn_leave(struct server_conn *member)
{
    if (member->server != NULL)
        member->server->conn_count--;
    member->server = NULL;
    link_remove(&member->link);
}

static void newcomer_free(struct newcomer *newcomer)
{
    server_conn_leave(&newcomer->member);
    timer_stop(&newcomer->deadline);
    SSL_free(newcomer->ssl);
    buffer_clear(&newcomer->seen);
    block_free(newcomer);
}

static void turn_away(struct server_conn *member)
{
    struct newcomer *newcomer = CONTAINER_OF(member, struct newcomer, member);

    conn_close(newcomer->conn, CONN_DROP);
    newcomer_free(newcomer);
}

static void on_deadline(struct timer *timer)
{
    turn_away(&CONTAINER_OF(timer, struct newcomer, deadline)->member);
}

static bool start_tls(struct newcomer *newcomer)
{
    SSL *ssl = newcomer->ssl;

    if (!newcomer->member.peer.secure)
        return true;
    newcomer->ssl = NULL;
    return conn_start_tls(newcomer->conn, ssl);
}

/* Takes exactly the header off the socket, since TLS may follow it. */
static bool read_proxy_header(struct newcomer *newcomer)
{
    size_t before = buffer_size(&newcomer->seen), size = 0;
    struct slice bytes;
    enum read_result result = conn_peek(newcomer->conn, PROXY_HEADER_MAX, &bytes);

    if (result != READ_DATA)
        return result == READ_WAIT;
    buffer_append(&newcomer->seen, bytes);
    if (newcomer->seen.failed)
        return false;
    switch (
        proxy_header_parse(buffer_view(&newcomer->seen), &size, &newcomer->member.peer.address)) {
    case PROXY_HEADER_PARTIAL:
        return conn_read(newcomer->conn, bytes.size, &bytes) == READ_DATA;
    case PROXY_HEADER_OK:
        newcomer->expects_proxy = false;
        buffer_clear(&newcomer->seen);
        return conn_read(newcomer->conn, size - before, &bytes) == READ_DATA && start_tls(newcomer);
    case PROXY_HEADER_BAD:
        break;
    }
    log_warning_rarely("a connection to a +proxy listener came without a valid PROXY header");
    return false;
}

static void hand_over(struct newcomer *newcomer, bool http2, struct slice first)
{
    uint64_t time_left = size_minus(newcomer->deadline.deadline, clock_now());

    (http2 ? h2_serve : h1_serve)(newcomer->member.server, newcomer->conn, &newcomer->member.peer,
                                  first, time_left);
    newcomer_free(newcomer);
}

/* RFC 9113 wants a GOAWAY for a garbled preface. A first line that has no HTTP in it may be one,
 * unless it is a balancer's PROXY header, whose client is better served by a 400. */
static bool is_meant_as_http2(struct slice first)
{
    struct slice line = slice_split(&first, '\n');

    if (slice_starts_with(line, SLICE("PRI * HTTP/2.0")))
        return true;
    return line.size > 1 && first.size > 0 && memmem(line.data, line.size, "HTTP", 4) == NULL &&
           !slice_starts_with(line, SLICE("PROXY "));
}

static bool read_first_bytes(struct newcomer *newcomer)
{
    static const struct slice preface = SLICE_INIT("PRI * HTTP/2.0\r\n");
    SSL *ssl = conn_tls(newcomer->conn);
    struct slice bytes;
    enum read_result result = conn_read(newcomer->conn, BUFFER_FLOOR, &bytes);

    if (result != READ_DATA && result != READ_WAIT)
        return false;
    if (ssl != NULL) {
        if (tls_is_established(ssl))
            hand_over(newcomer, tls_chose_http2(ssl), bytes);
        return true;
    }
    if (buffer_size(&newcomer->seen) > 0 || bytes.size < preface.size) {
        buffer_append(&newcomer->seen, bytes);
        bytes = buffer_view(&newcomer->seen);
    }
    if (newcomer->seen.failed)
        return false;
    if (bytes.size >= preface.size || !slice_starts_with(preface, bytes))
        hand_over(newcomer, is_meant_as_http2(bytes), bytes);
    return true;
}

/* No HTTP request begins with the byte that begins a TLS handshake. */
static bool look_for_tls(struct newcomer *newcomer)
{
    struct slice first;
    enum read_result result = conn_peek(newcomer->conn, 1, &first);

    if (result != READ_DATA)
        return result == READ_WAIT;
    newcomer->may_begin_tls = false;
    newcomer->member.peer.secure = first.data[0] == SSL3_RT_HANDSHAKE;
    return start_tls(newcomer) && read_first_bytes(newcomer);
}

static void on_readable(void *owner)
{
    struct newcomer *newcomer = owner;

    if (!(newcomer->expects_proxy   ? read_proxy_header(newcomer)
          : newcomer->may_begin_tls ? look_for_tls(newcomer)
                                    : read_first_bytes(newcomer)))
        turn_away(&newcomer->member);
}

static void hurry(struct server_conn *member)
{
    struct timer *deadline = &CONTAINER_OF(member, struct newcomer, member)->deadline;

    if (deadline->deadline > clock_now() + DRAIN_NOTICE_MS)
        timer_start(deadline, DRAIN_NOTICE_MS);
}

void http_server_accept(struct http_server *server, struct conn *conn, const struct address *peer,
                        const struct http_entrance *entrance)
{
    static const struct server_conn_ops ops = { hurry, turn_away };
    static const struct conn_handler handler = { .on_readable = on_readable };
    struct newcomer *newcomer = block_alloc(sizeof *newcomer);

    if (newcomer == NULL) {
        conn_close(conn, CONN_DROP);
        return;
    }
    *newcomer =
        (struct newcomer){ .conn = conn,
                           .deadline.fire = on_deadline,
                           .ssl = entrance->tls == NULL ? NULL : tls_accept(entrance->tls),
                           .expects_proxy = entrance->expects_proxy,
                           .may_begin_tls = entrance->tls != NULL && entrance->tls_is_optional };
    server_conn_join(
        &newcomer->member, &ops, server,
        &(struct http_peer){ *peer, entrance->tls != NULL && !entrance->tls_is_optional });
    timer_start(&newcomer->deadline, http_options.head_timeout_ms);
    conn_set_handler(conn, &handler, newcomer);
    conn_set_idle(conn, true);
    if (!newcomer->expects_proxy && !start_tls(newcomer))
        turn_away(&newcomer->member);
}

struct http_server *http_server_new(const struct http_service *service, void *owner)
{
    struct http_server *server = block_zeroed(sizeof *server);

    if (server != NULL) {
        server->service = service;
        server->owner = owner;
    }
    return server;
}

void http_server_drain(struct http_server *server)
{
    server->draining = true;
    LIST_EACH (link, &server->conns) {
        struct server_conn *member = CONTAINER_OF(link, struct server_conn, link);

        member->ops->drain(member);
    }
}

size_t http_server_connection_count(const struct http_server *server)
{
    return server->conn_count;
}

void http_server_free(struct http_server *server)
{
    for (struct link *link; server != NULL && (link = list_first(&server->conns)) != NULL;) {
        struct server_conn *member = CONTAINER_OF(link, struct server_conn, link);

        member->ops->abort(member);
    }
    block_free(server);
}
