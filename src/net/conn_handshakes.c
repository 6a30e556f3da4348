/* A step of a TLS handshake costs as much as dozens of small messages. So connections that have
 * one to take wait in line, with their bytes still in the kernel, and are served after the rest of
 * the turn's work and for a limited time. A burst of them then delays open streams very little. */
#include <errno.h>
#include <openssl/ssl.h>

#include "base/clock.h"
#include "net/conn_private.h"

enum {
    ROUND_US = 500
};

static void on_turn(struct task *task);
static void on_round(struct task *task);

/* The lists hold the connections' wake tasks, so closing one takes it out of the line. */
static _Thread_local struct {
    struct link begun, fresh;
    struct task turn, round;
    uint64_t interrupted_at; /* 0 if the last round served everyone */
} line = { .turn.run = on_turn, .round.run = on_round };

/* Finishing comes first, or a long line would leave every handshake half done. */
static struct conn *next_in_line(void)
{
    struct link *link = list_first(list_is_empty(&line.begun) ? &line.fresh : &line.begun);

    return link == NULL ? NULL : CONTAINER_OF(link, struct conn, wake.link);
}

static void serve(struct conn *conn)
{
    task_cancel(&conn->wake);
    conn->in_line = false;
    if (conn->fd >= 0 && event_add(&conn->event, NULL) != 0)
        conn_fail(conn, ENOMEM);
    conn->wake.run(&conn->wake);
}

static void on_round(struct task *task)
{
    uint64_t now = clock_precise_us();
    /* However busy the other connections keep the thread, handshakes get a third of its time. */
    uint64_t share = line.interrupted_at == 0 ? 0 : (now - line.interrupted_at) / 2;
    uint64_t end = now + size_max(ROUND_US, share);
    struct conn *conn;

    for (; (conn = next_in_line()) != NULL && now < end; now = clock_precise_us())
        serve(conn);
    line.interrupted_at = conn == NULL ? 0 : now;
    if (conn != NULL)
        task_schedule_next_turn(&line.turn);
}

/* By now the turn's writes are scheduled, and the round goes behind them. */
static void on_turn(struct task *task)
{
    task_schedule(&line.round);
}

void handshake_join_line(struct conn *conn)
{
    /* Otherwise every turn would hear again of all who wait. */
    if (conn->in_line) {
        event_del(&conn->event);
        return;
    }
    conn->in_line = true;
    task_cancel(&conn->wake);
    list_append(SSL_in_before(conn_tls(conn)) ? &line.fresh : &line.begun, &conn->wake.link);
    task_schedule(&line.turn);
}

bool handshakes_are_behind(void)
{
    return line.interrupted_at != 0;
}
