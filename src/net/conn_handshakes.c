/* The order in which connections take the steps of their TLS handshakes. They share one place in
 * the loop's line, and wait with their bytes still in the kernel. */
#include <openssl/ssl.h>

#include "net/conn_private.h"

/* More than a handshake needs after its first step. */
enum {
    OVERTAKES_MAX = 4
};

static void take_step(struct task *task);

/* The lists hold the connections' wake tasks, so closing one takes it out of the line. */
static _Thread_local struct {
    struct link begun, fresh;
    struct task step;
    unsigned overtakes; /* steps taken while the first of the fresh has waited */
} line = { .step.run = take_step };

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

static void take_step(struct task *task)
{
    if (!anyone_waits())
        return;
    struct conn *conn = leave_line();

    conn->wake.run(&conn->wake);
    if (anyone_waits())
        task_join_line(task, LINE_HANDSHAKES);
}

void handshake_join_line(struct conn *conn)
{
    list_append(SSL_in_before(conn_tls(conn)) ? &line.fresh : &line.begun, &conn->wake.link);
    task_join_line(&line.step, LINE_HANDSHAKES);
}
