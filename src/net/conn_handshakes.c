/* A step of a TLS handshake costs as much as dozens of small messages. So connections that have
 * one to take wait in line, with their bytes still in the kernel, and are served after the rest of
 * the turn's work and for a limited time. A burst of them then delays open streams very little. */
#include <errno.h>
#include <openssl/ssl.h>

#include "base/clock.h"
#include "net/conn_private.h"

enum {
    ROUND_US = 500,
    /* More than a handshake needs after its first step. */
    OVERTAKES_MAX = 4,
};

static void on_turn(struct task *task);
static void on_round(struct task *task);

/* The lists hold the connections' wake tasks, so closing one takes it out of the line. */
static _Thread_local struct {
    struct link begun, fresh;
    struct task turn, round;
    uint64_t interrupted_at; /* 0 if the last round served everyone */
    unsigned overtakes;      /* steps taken while the first of the fresh has waited */
} line = { .turn.run = on_turn, .round.run = on_round };

static bool anyone_waits(void)
{
    return !list_is_empty(&line.begun) || !list_is_empty(&line.fresh);
}

/* Finishing comes first, or a long line would leave every handshake half done. But not always, or
 * peers that send theirs a byte at a time would keep everyone else out. */
static struct conn *leave_line(void)
{
    bool is_fresh_due = list_is_empty(&line.begun) || line.overtakes == OVERTAKES_MAX;
    struct link *fresh = is_fresh_due ? list_pop(&line.fresh) : NULL;

    line.overtakes = fresh != NULL || list_is_empty(&line.fresh) ? 0 : line.overtakes + 1;
    return CONTAINER_OF(fresh != NULL ? fresh : list_pop(&line.begun), struct conn, wake.link);
}

static void serve(struct conn *conn)
{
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

    for (; anyone_waits() && now < end; now = clock_precise_us())
        serve(leave_line());
    line.interrupted_at = anyone_waits() ? now : 0;
    if (anyone_waits())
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
