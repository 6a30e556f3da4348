#include "net/dial.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <openssl/ssl.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/block.h"
#include "base/clock.h"
#include "net/loop.h"
#include "net/resolver.h"
#include "net/socket.h"
#include "net/timer.h"

struct dial {
    dial_done_fn *done;
    void *owner;
    struct dial_result result;
    struct task start;
    struct timer timer;
    uint64_t deadline;
    struct resolver_waiter waiter;
    struct resolved resolved;
    size_t tried;
    SSL *ssl; /* until there is a connection to give it to */
    int fd;   /* while connecting */
    struct event connected;
    enum guard guard;
    uint16_t port;
    char host[];
};

static void try_next_address(struct dial *dial);

static void abandon_socket(struct dial *dial)
{
    if (dial->fd < 0)
        return;
    event_del(&dial->connected);
    close(dial->fd);
    dial->fd = -1;
}

void dial_cancel(struct dial *dial)
{
    if (dial == NULL)
        return;
    abandon_socket(dial);
    if (dial->result.conn != NULL)
        conn_close(dial->result.conn, CONN_DROP);
    SSL_free(dial->ssl);
    task_cancel(&dial->start);
    timer_stop(&dial->timer);
    link_remove(&dial->waiter.link);
    block_free(dial);
}

static void report(struct dial *dial, bool connected)
{
    struct dial_result result = dial->result;
    dial_done_fn *done = dial->done;
    void *owner = dial->owner;

    if (connected)
        dial->result.conn = NULL;
    else
        result.conn = NULL;
    dial_cancel(dial);
    done(owner, &result);
}

static void note_failure(struct dial *dial, enum dial_failure failure, const char *detail)
{
    /* One address that refuses says more than another that cannot be tried. */
    if (dial->result.detail != NULL && dial->result.failure == DIAL_REFUSED &&
        dial->result.conn == NULL)
        return;
    dial->result.failure = failure;
    dial->result.detail = detail;
}

static void note_errno(struct dial *dial, int error)
{
    bool exhausted = error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
                     error == EADDRNOTAVAIL || error == ENOSPC;

    note_failure(dial,
                 error == ECONNREFUSED ? DIAL_REFUSED
                 : exhausted           ? DIAL_EXHAUSTED
                                       : DIAL_UNREACHABLE,
                 strerror(error));
}

static void on_handshake_input(void *owner)
{
    struct dial *dial = owner;
    struct conn *conn = dial->result.conn;
    enum read_result result = conn_read(conn, BUFFER_FLOOR, &dial->result.early);

    if (result != READ_DATA && result != READ_WAIT) {
        note_failure(dial, DIAL_TLS,
                     result == READ_ERROR ? conn_error_text(conn) : "closed during the handshake");
        report(dial, false);
    } else if (tls_is_established(conn_tls(conn))) {
        report(dial, true);
    }
}

static void adopt_socket(struct dial *dial, int fd)
{
    static const struct conn_handler handshake = { .on_readable = on_handshake_input };
    struct conn *conn = dial->result.conn = conn_open(fd);
    SSL *ssl = dial->ssl;

    if (conn != NULL && ssl == NULL) {
        report(dial, true);
        return;
    }
    if (conn != NULL) {
        dial->ssl = NULL;
        conn_set_handler(conn, &handshake, dial);
        timer_start(&dial->timer, size_minus(dial->deadline, clock_now()));
        if (conn_start_tls(conn, ssl))
            return;
    }
    note_errno(dial, ENOMEM);
    report(dial, false);
}

static void on_connected(evutil_socket_t fd, short events, void *argument)
{
    struct dial *dial = argument;
    int error = 0;
    socklen_t size = sizeof error;

    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) {
        note_errno(dial, error);
        try_next_address(dial);
        return;
    }
    dial->fd = -1;
    adopt_socket(dial, fd);
}

static bool start_connecting(struct dial *dial, const void *socket_address, socklen_t size)
{
    dial->fd = socket_open(((const struct sockaddr *)socket_address)->sa_family);
    event_assign(&dial->connected, loop_base(), dial->fd, EV_WRITE, on_connected, dial);
    if (dial->fd >= 0 && (connect(dial->fd, socket_address, size) == 0 || errno == EINPROGRESS) &&
        event_add(&dial->connected, NULL) == 0)
        return true;
    note_errno(dial, errno);
    abandon_socket(dial);
    return false;
}

static void try_next_address(struct dial *dial)
{
    abandon_socket(dial);
    while (dial->tried < dial->resolved.count) {
        /* A silent address gets only its share of the time. */
        size_t left = dial->resolved.count - dial->tried;
        struct address *address = &dial->result.address;
        struct sockaddr_storage storage;

        *address = dial->resolved.addresses[dial->tried++];
        address->port = dial->port;
        if (!guard_permits(dial->guard, address)) {
            note_failure(dial, DIAL_FORBIDDEN, "the address is not allowed");
            continue;
        }
        socklen_t size = address_to_socket(address, &storage);

        if (start_connecting(dial, &storage, size)) {
            timer_start(&dial->timer, size_minus(dial->deadline, clock_now()) / left);
            return;
        }
    }
    if (dial->resolved.count == 0)
        note_failure(dial, DIAL_UNREACHABLE, "the name does not resolve");
    report(dial, false);
}

static void on_timeout(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);

    note_errno(dial, ETIMEDOUT);
    if (dial->fd >= 0 && dial->port != 0)
        try_next_address(dial);
    else
        report(dial, false);
}

static void on_resolved(struct resolver_waiter *waiter, const struct resolved *resolved)
{
    struct dial *dial = CONTAINER_OF(waiter, struct dial, waiter);

    dial->resolved = *resolved;
    try_next_address(dial);
}

static void connect_unix(struct dial *dial)
{
    struct sockaddr_un local = { .sun_family = AF_UNIX };
    struct slice path = slice_of(dial->host);

    if (path.size >= sizeof local.sun_path) {
        note_errno(dial, ENAMETOOLONG);
    } else {
        slice_copy(local.sun_path, path);
        if (start_connecting(dial, &local, sizeof local))
            return;
    }
    report(dial, false);
}

static void on_start(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, start);

    if (dial->port == 0 && dial->guard == GUARD_NONE)
        connect_unix(dial);
    else if (resolver_lookup(dial->host, &dial->resolved, &dial->waiter))
        try_next_address(dial);
}

struct dial *dial_start(const struct dial_target *target, dial_done_fn *done, void *owner)
{
    struct slice host = slice_of(target->host);
    struct dial *dial = block_alloc(sizeof *dial + host.size + 1);
    struct tls_peer peer = target->tls;

    if (dial == NULL)
        return NULL;
    *dial = (struct dial){ .done = done,
                           .owner = owner,
                           .start.run = on_start,
                           .timer.fire = on_timeout,
                           .deadline = clock_now() + target->timeout_ms,
                           .waiter.done = on_resolved,
                           .fd = -1,
                           .guard = target->guard,
                           .port = target->port };
    *slice_copy(dial->host, host) = '\0';
    if (peer.server_name == NULL)
        peer.server_name = target->host;
    if (peer.context != NULL && (dial->ssl = tls_connect(&peer)) == NULL) {
        dial_cancel(dial);
        return NULL;
    }
    task_schedule(&dial->start);
    timer_start(&dial->timer, target->timeout_ms);
    return dial;
}
