/* The last moments of a connection. Closing a socket with unread input sends a reset, which can
 * destroy a reply that is still on its way; so we send everything, and read until the peer ends. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/block.h"
#include "base/clock.h"
#include "net/conn_private.h"
#include "net/timer.h"

enum {
    CHECK_MS = 2000,
    /* How long the peer may go on sending once it has all of ours. */
    DISCARD_MS = 30 * 1000,
    /* How long it may take none of our last bytes. */
    STALL_MS = 10 * 60 * 1000,
};

struct linger_state {
    struct conn *conn;
    struct link link;
    struct timer timer;
    uint64_t progress_at;
    size_t unsent;
    bool heard, peer_ended;
};

static _Thread_local struct link lingering;

static void finish(struct linger_state *linger)
{
    conn_close(linger->conn, CONN_DROP);
    timer_stop(&linger->timer);
    link_remove(&linger->link);
    block_free(linger);
}

static void on_drained(void *owner)
{
    struct linger_state *linger = owner;

    if (linger->peer_ended)
        finish(linger);
    else
        conn_set_idle(linger->conn, true);
}

static void on_readable(void *owner)
{
    struct linger_state *linger = owner;
    struct conn *conn = linger->conn;
    struct slice ignored;

    if (linger->peer_ended) {
        if (conn_peer_left(conn, false))
            finish(linger);
        return;
    }
    enum read_result result = conn_read(conn, READ_MAX, &ignored);

    linger->heard |= result == READ_DATA;
    linger->peer_ended = result == READ_END || result == READ_TRUNCATED;
    if (result == READ_ERROR || (linger->peer_ended && conn_unsent(conn) == 0))
        finish(linger);
}

/* The kernel goes on sending after a close, but only until the peer sends a byte. */
static size_t unsent_by_kernel(const struct conn *conn)
{
    int size = 0;

    return ioctl(conn->fd, SIOCOUTQNSD, &size) == 0 ? (size_t)size : 0;
}

static void on_check(struct timer *timer)
{
    struct linger_state *linger = CONTAINER_OF(timer, struct linger_state, timer);
    size_t unsent = conn_unsent(linger->conn) + unsent_by_kernel(linger->conn);
    bool moved = unsent != linger->unsent;

    if (moved)
        linger->progress_at = clock_now();
    uint64_t waited = clock_now() - linger->progress_at;

    if (unsent > 0 ? waited > STALL_MS : !moved && (!linger->heard || waited > DISCARD_MS)) {
        finish(linger);
        return;
    }
    /* A reader that has stopped may be the first to go when connections run short. */
    conn_set_idle(linger->conn, !moved || unsent == 0);
    linger->unsent = unsent;
    linger->heard = false;
    timer_start(timer, CHECK_MS);
}

void linger_start(struct conn *conn)
{
    static const struct conn_handler handler = { on_readable, on_drained };
    struct linger_state *linger = block_alloc(sizeof *linger);

    if (linger == NULL) {
        conn_close(conn, CONN_DROP);
        return;
    }
    *linger = (struct linger_state){ .conn = conn,
                                     .timer.fire = on_check,
                                     .progress_at = clock_now(),
                                     .unsent = conn_unsent(conn) };
    conn_set_handler(conn, &handler, linger);
    conn_set_idle(conn, linger->unsent == 0);
    list_append(&lingering, &linger->link);
    timer_start(&linger->timer, CHECK_MS);
}

void linger_end_all(void)
{
    LIST_EACH (link, &lingering)
        finish(CONTAINER_OF(link, struct linger_state, link));
}
