/* The bound on open connections, and who gives way at it. */
#include <stdatomic.h>

#include "base/clock.h"
#include "base/metric.h"
#include "net/conn_private.h"

/* A connection that has only just become idle is probably about to be used. */
enum {
    SHED_AFTER_MS = 500
};

static atomic_size_t limit = SIZE_MAX, count;
static _Thread_local struct link idle_conns;
static _Thread_local size_t own_count, idle_count;

static int64_t read_limit(void)
{
    return (int64_t)size_min(limit, INT64_MAX);
}

METRIC(open_gauge, "sandgate_connections", METRIC_GAUGE, "Open connections of every kind.");
METRIC(limit_gauge, "sandgate_connections_limit", METRIC_GAUGE, "The value of max-connections.",
       .read = read_limit);
METRIC(shed, "sandgate_connections_shed_total", METRIC_COUNTER,
       "Idle connections closed to make room for new ones.");

void conn_set_limit(size_t most)
{
    atomic_store_explicit(&limit, most, memory_order_relaxed);
}

size_t conn_count(void)
{
    return atomic_load_explicit(&count, memory_order_relaxed);
}

void conn_count_change(int by)
{
    own_count += (size_t)by;
    metric_set(&open_gauge, 0, (int64_t)own_count);
    atomic_fetch_add_explicit(&count, (size_t)by, memory_order_relaxed);
}

static bool eighths_used(size_t eighths)
{
    size_t most = atomic_load_explicit(&limit, memory_order_relaxed);

    return conn_count() >= most - most / 8 * (8 - eighths);
}

bool conn_supply_is_short(void)
{
    return eighths_used(6) && idle_count < own_count / 4;
}

void conn_set_idle(struct conn *conn, bool idle)
{
    if (idle == link_is_listed(&conn->idle_link))
        return;
    if (!idle) {
        idle_count--;
        link_remove(&conn->idle_link);
    } else if (conn->fd >= 0) {
        idle_count++;
        conn->idle_since = (uint32_t)clock_now();
        list_append(&idle_conns, &conn->idle_link);
    }
}

bool conn_has_room(bool for_client)
{
    return !eighths_used(for_client ? 7 : 8);
}

bool conn_make_room(bool for_client)
{
    if (conn_has_room(for_client))
        return true;
    if (list_is_empty(&idle_conns))
        return false;
    struct conn *oldest = CONTAINER_OF(list_first(&idle_conns), struct conn, idle_link);

    if (for_client && (uint32_t)clock_now() - oldest->idle_since < SHED_AFTER_MS)
        return false;
    metric_add(&shed, 0, 1);
    conn_close_socket(oldest);
    return true;
}
