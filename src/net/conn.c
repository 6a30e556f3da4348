/* A connection starts level-triggered, where one read per event is enough and misses nothing.
 * The first time it pauses or fills its socket it becomes edge-triggered for good, and then reads
 * until the socket is dry. Either way, steady traffic costs no epoll_ctl. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/block.h"
#include "base/invariant.h"
#include "net/conn_private.h"
#include "net/pipe.h"

enum {
    /* From this size on, a system call of its own is cheaper than a copy. */
    WRITE_THROUGH_SIZE = 32 * 1024,
    /* After a read of this size, the next one waits in line. */
    BULK_READ_SIZE = 96 * 1024,
};

static _Thread_local struct scratch {
    char received[READ_MAX];
    char plaintext[PLAINTEXT_MAX];
} * scratch;

/* libc's wrappers make each call a cancellation point, at two atomic operations a time. */
static ssize_t receive(int fd, size_t most, int flags)
{
    return syscall(SYS_recvfrom, fd, scratch->received, size_min(most, READ_MAX), flags, NULL,
                   NULL);
}

static ssize_t transmit(int fd, struct slice bytes, int flags)
{
    return syscall(SYS_sendto, fd, bytes.data, bytes.size, MSG_NOSIGNAL | flags, NULL, 0);
}

bool conns_open(void)
{
    scratch = malloc(sizeof *scratch);
    return scratch != NULL;
}

void conns_close(void)
{
    linger_end_all();
    free(scratch);
    scratch = NULL;
}

void conn_fail(struct conn *conn, int error)
{
    if (conn->error == 0)
        conn->error = (int16_t)error;
    buffer_clear(&conn->wire);
    pipe_release(conn->pipe);
    conn->pipe = NULL;
    /* From here on writes are dropped, so that a writer is never left waiting for room. */
    if (conn->blocked)
        task_schedule(&conn->flush);
    conn->blocked = false;
    conn_resume(conn);
}

static void reset_on_close(const struct conn *conn)
{
    struct linger at_once = { .l_onoff = 1 };

    setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void conn_close_socket(struct conn *conn)
{
    if (conn->fd < 0)
        return;
    /* Bytes that could not be sent must not look like a clean end. */
    if (conn_unsent(conn) > 0 || conn_is_exhausted(conn))
        reset_on_close(conn);
    conn_fail(conn, ECONNABORTED);
    conn_set_idle(conn, false);
    conn_expect_bulk(conn, 0);
    event_del(&conn->event);
    close(conn->fd);
    conn->fd = -1;
    conn_count_change(-1);
}

static void on_event(evutil_socket_t fd, short events, void *argument);

static bool watch(struct conn *conn, short events)
{
    event_assign(&conn->event, loop_base(), conn->fd, (short)(events | EV_PERSIST), on_event, conn);
    return event_add(&conn->event, NULL) == 0;
}

static void watch_edges(struct conn *conn)
{
    if (conn->edge_triggered || conn->fd < 0)
        return;
    conn->edge_triggered = true;
    event_del(&conn->event);
    if (!watch(conn, EV_READ | EV_WRITE | EV_ET)) {
        conn_fail(conn, ENOMEM);
        conn_close_socket(conn);
    }
}

static void offer_input(struct conn *conn)
{
    task_cancel(&conn->wake);
    conn->was_read = false;
    conn->handler->on_readable(conn->owner);
    if (!conn->was_read)
        watch_edges(conn);
}

static void join_line(struct conn *conn, bool for_handshake)
{
    if (conn->in_line) {
        /* Otherwise every turn would hear again of all who wait. */
        if (!conn->edge_triggered)
            event_del(&conn->event);
        return;
    }
    conn->in_line = true;
    task_cancel(&conn->wake);
    if (for_handshake)
        handshake_join_line(conn);
    else
        task_join_line(&conn->wake, LINE_BULK);
}

static void on_event(evutil_socket_t fd, short events, void *argument)
{
    struct conn *conn = argument;

    if ((events & EV_WRITE) != 0 && conn->blocked) {
        conn->blocked = false;
        task_schedule(&conn->flush);
    }
    if ((events & EV_READ) == 0)
        return;
    bool is_in_handshake = conn->tls != NULL && conn_tls_is_in_handshake(conn);

    if (is_in_handshake || conn->is_bulk)
        join_line(conn, is_in_handshake);
    else
        offer_input(conn);
}

static void on_wake(struct task *task)
{
    struct conn *conn = CONTAINER_OF(task, struct conn, wake);

    if (conn->is_bulk && !conn->in_line) {
        join_line(conn, false);
        return;
    }
    if (conn->in_line && conn->fd >= 0 && event_add(&conn->event, NULL) != 0)
        conn_fail(conn, ENOMEM);
    conn->in_line = false;
    offer_input(conn);
}

void conn_resume(struct conn *conn)
{
    if (conn->handler != NULL)
        task_schedule_next_turn(&conn->wake);
}

void conn_resume_this_turn(struct conn *conn)
{
    task_cancel(&conn->wake);
    task_schedule(&conn->wake);
}

static enum read_result judge_read(struct conn *conn, ssize_t size)
{
    if (size > 0)
        return READ_DATA;
    /* A write may have used up the socket's error. Only EPIPE says that the peer ended first. */
    if (size == 0)
        return conn->error == 0 || conn->error == EPIPE ? READ_END : READ_ERROR;
    if (errno != EAGAIN)
        conn_fail(conn, errno);
    return conn->error == 0 ? READ_WAIT : READ_ERROR;
}

static enum read_result after_read(struct conn *conn, ssize_t size)
{
    enum read_result result = judge_read(conn, size);

    conn->was_read = true;
    if (result == READ_DATA && (conn->edge_triggered || conn->error != 0))
        conn_resume(conn);
    return result;
}

enum read_result conn_read(struct conn *conn, size_t most, struct slice *bytes)
{
    ssize_t size = receive(conn->fd, most, 0);
    enum read_result result = after_read(conn, size);

    *bytes = (struct slice){ scratch->received, size > 0 ? (size_t)size : 0 };
    conn->is_bulk = bytes->size >= BULK_READ_SIZE;
    return conn->tls == NULL ? result : conn_tls_decrypt(conn, result, bytes, scratch->plaintext);
}

enum read_result conn_read_to_pipe(struct conn *conn, size_t most, struct pipe *pipe)
{
    ssize_t size = splice(conn->fd, NULL, pipe->write_end, NULL, size_min(most, PIPE_CAPACITY),
                          SPLICE_F_MOVE | SPLICE_F_NONBLOCK);

    pipe->size = size > 0 ? (size_t)size : 0;
    conn->is_bulk = pipe->size >= BULK_READ_SIZE;
    return after_read(conn, size);
}

enum read_result conn_peek(struct conn *conn, size_t most, struct slice *bytes)
{
    ssize_t size = receive(conn->fd, most, MSG_PEEK);

    *bytes = (struct slice){ scratch->received, size > 0 ? (size_t)size : 0 };
    return judge_read(conn, size);
}

bool conn_peer_left(struct conn *conn, bool end_counts)
{
    struct pollfd query = { .fd = conn->fd, .events = end_counts ? POLLRDHUP : 0 };
    /* POLLHUP alone means that both directions have ended in good order. */
    int signs = POLLERR | query.events;

    return conn->error != 0 || (poll(&query, 1, 0) == 1 && (query.revents & signs) != 0);
}

const char *conn_error_text(const struct conn *conn)
{
    const char *text = conn->tls == NULL ? NULL : conn_tls_error_text(conn);

    return text != NULL ? text : strerror(conn->error);
}

bool conn_is_exhausted(const struct conn *conn)
{
    return conn->error == ENOMEM;
}

static bool may_send(const struct conn *conn)
{
    return !conn->blocked && conn->error == 0 && !conn->half_closed;
}

/* How many of the bytes offered were taken. */
static size_t after_send(struct conn *conn, ssize_t sent, size_t offered)
{
    conn->has_sent |= sent > 0;
    if (sent < 0 && errno != EAGAIN) {
        conn_fail(conn, errno);
    } else if (sent < (ssize_t)offered) {
        conn->blocked = true;
        watch_edges(conn);
    }
    return sent < 0 || conn->error != 0 ? 0 : (size_t)sent;
}

static size_t send_wire(struct conn *conn, size_t size, int flags)
{
    if (size == 0 || !may_send(conn))
        return 0;
    size_t sent = after_send(
        conn, transmit(conn->fd, slice_first(buffer_view(&conn->wire), size), flags), size);

    buffer_consume(&conn->wire, sent);
    return sent;
}

void conn_send_sealed(struct conn *conn)
{
    if (!conn->wire.failed)
        send_wire(conn, buffer_size(&conn->wire), 0);
}

static void send_pipe(struct conn *conn)
{
    /* A head or a chunk's size can share a packet with what follows. More is better under way. */
    int flags = conn->before_pipe < BUFFER_FLOOR ? MSG_MORE : 0;

    conn->before_pipe -= (uint32_t)send_wire(conn, conn->before_pipe, flags);
    while (may_send(conn) && conn->pipe != NULL) {
        struct pipe *pipe = conn->pipe;
        ssize_t sent = splice(pipe->read_end, NULL, conn->fd, NULL, pipe->size,
                              SPLICE_F_MOVE | SPLICE_F_NONBLOCK);

        /* A short splice does not prove that the socket is full. */
        if (after_send(conn, sent, 1) > 0 && (pipe->size -= (size_t)sent) == 0) {
            pipe_release(pipe);
            conn->pipe = NULL;
        }
    }
}

static void send_pending(struct conn *conn)
{
    if (conn->tls != NULL)
        conn_tls_seal(conn);
    if (conn->wire.failed)
        conn_fail(conn, ENOMEM);
    if (conn->pipe != NULL)
        send_pipe(conn);
    send_wire(conn, buffer_size(&conn->wire), 0);
    if (conn->half_closing && may_send(conn)) {
        shutdown(conn->fd, SHUT_WR);
        conn->half_closed = true;
    }
    if (conn->error != 0 || conn->half_closed)
        buffer_clear(&conn->wire);
}

static void on_flush(struct task *task)
{
    struct conn *conn = CONTAINER_OF(task, struct conn, flush);

    if (conn->handler == NULL) {
        conn_tls_free(conn);
        buffer_clear(&conn->wire);
        block_free(conn);
        return;
    }
    send_pending(conn);
    if (!conn->blocked && conn->handler->on_drained != NULL)
        conn->handler->on_drained(conn->owner);
}

struct buffer *conn_output(struct conn *conn)
{
    task_schedule(&conn->flush);
    return conn->tls == NULL ? &conn->wire : conn_tls_staged(conn);
}

/* Sends what has gathered together with these bytes, and returns those that are left. */
static struct slice write_through(struct conn *conn, struct slice bytes)
{
    struct slice gathered = buffer_view(&conn->wire);
    struct iovec parts[] = { { (void *)gathered.data, gathered.size },
                             { (void *)bytes.data, bytes.size } };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) };
    size_t sent =
        after_send(conn, sendmsg(conn->fd, &message, MSG_NOSIGNAL), gathered.size + bytes.size);

    buffer_consume(&conn->wire, size_min(sent, gathered.size));
    return slice_skip(bytes, size_minus(sent, gathered.size));
}

void conn_write(struct conn *conn, struct slice bytes)
{
    task_schedule(&conn->flush);
    if (conn->tls != NULL) {
        conn_tls_write(conn, bytes);
        return;
    }
    if (bytes.size >= WRITE_THROUGH_SIZE && may_send(conn) && conn->pipe == NULL &&
        !conn->wire.failed)
        bytes = write_through(conn, bytes);
    buffer_append(&conn->wire, bytes);
}

void conn_write_pipe(struct conn *conn, struct pipe *pipe)
{
    INVARIANT(conn->pipe == NULL && conn->tls == NULL);
    task_schedule(&conn->flush);
    if (conn->error != 0 || conn->half_closed) {
        pipe_release(pipe);
        return;
    }
    conn->pipe = pipe;
    conn->before_pipe = (uint32_t)buffer_size(&conn->wire);
}

void conn_half_close(struct conn *conn)
{
    if (conn->tls != NULL && !conn->half_closing)
        conn_tls_notify_close(conn);
    conn->half_closing = true;
    task_schedule(&conn->flush);
}

size_t conn_unsent(const struct conn *conn)
{
    return buffer_size(&conn->wire) + (conn->pipe == NULL ? 0 : conn->pipe->size) +
           (conn->tls == NULL ? 0 : buffer_size(conn_tls_staged(conn)));
}

bool conn_has_sent_since_asked(struct conn *conn)
{
    bool has_sent = conn->has_sent;

    conn->has_sent = false;
    return has_sent;
}

size_t conn_room(const struct conn *conn)
{
    if (conn->blocked || conn->pipe != NULL)
        return 0;
    return size_minus(buffer_allowance(), conn_unsent(conn));
}

struct conn *conn_open(int fd)
{
    struct conn *conn = block_zeroed(sizeof *conn);

    if (conn != NULL) {
        conn->fd = fd;
        conn->flush.run = on_flush;
        conn->wake.run = on_wake;
    }
    if (conn == NULL || !watch(conn, EV_READ)) {
        block_free(conn);
        close(fd);
        return NULL;
    }
    conn_count_change(1);
    return conn;
}

void conn_set_handler(struct conn *conn, const struct conn_handler *handler, void *owner)
{
    conn->handler = handler;
    conn->owner = owner;
    /* The last owner may have let an edge go by. */
    if (conn->edge_triggered || conn->error != 0)
        conn_resume(conn);
}

void conn_close(struct conn *conn, enum conn_ending ending)
{
    bool lingers = ending == CONN_FINISH || ending == CONN_TRUNCATE;

    if (ending == CONN_FINISH)
        conn_half_close(conn);
    conn->half_closing |= lingers;
    if (ending != CONN_ABORT)
        send_pending(conn);
    if (lingers && conn->error == 0) {
        linger_start(conn);
        return;
    }
    if (ending == CONN_RESET || ending == CONN_ABORT)
        reset_on_close(conn);
    conn->handler = NULL;
    conn_close_socket(conn);
    task_cancel(&conn->wake);
    task_schedule(&conn->flush);
}
