/* Lets a fast sender's bytes collect in the kernel for a moment. Most of what bulk costs is waking
 * up and sending, and both then happen several times less often. */
#include <sys/socket.h>

#include "base/block.h"
#include "net/conn_private.h"
#include "net/timer.h"

enum {
    BATCH_SIZE = 512 * 1024,
    /* With the timers' grain, bytes wait for at most 6 ms. */
    BATCH_WAIT_MS = 2,
};

struct conn_batch {
    struct conn *conn;
    struct timer timer;
    int size;
};

static void set_low_water_mark(const struct conn *conn, int size)
{
    setsockopt(conn->fd, SOL_SOCKET, SO_RCVLOWAT, &size, sizeof size);
}

static void end_batch(struct conn *conn)
{
    if (conn->batch == NULL)
        return;
    /* If anything has collected, this makes the socket readable. */
    set_low_water_mark(conn, 1);
    timer_stop(&conn->batch->timer);
    block_free(conn->batch);
    conn->batch = NULL;
}

static void on_wait_over(struct timer *timer)
{
    end_batch(CONTAINER_OF(timer, struct conn_batch, timer)->conn);
}

void conn_expect_bulk(struct conn *conn, uint64_t promised)
{
    /* Over TLS, nearly a record of the promised bytes may be inside OpenSSL already. */
    uint64_t inside = conn->tls == NULL ? 0 : TLS_RECORD_SIZE;
    int size = promised < BATCH_SIZE + inside ? (int)promised - (int)inside : BATCH_SIZE;

    if (size < BUFFER_FLOOR || conn->fd < 0 || buffer_allowance() < BUFFER_BULK) {
        end_batch(conn);
        return;
    }
    if (conn->batch == NULL && (conn->batch = block_alloc(sizeof *conn->batch)) != NULL)
        *conn->batch = (struct conn_batch){ conn, { .fire = on_wait_over } };
    if (conn->batch == NULL)
        return;
    if (conn->batch->size != size)
        set_low_water_mark(conn, size);
    conn->batch->size = size;
    timer_start(&conn->batch->timer, BATCH_WAIT_MS);
}
