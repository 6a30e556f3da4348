/* The floor: a relay that parses nothing, and gives each client a connection to the node.
 * A small message costs it one read and one write.
 *
 * Usage: relay PORT NODE_PORT copy|splice */
#define _GNU_SOURCE
#include "loopback.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum {
    COPY_SIZE = 16 << 10,
    PIPE_SIZE = 1 << 20
};

/* One socket, and the bytes read from it that the other has yet to take. */
struct end {
    int fd;
    unsigned watched;
    struct end *other;
    size_t held, taken;
    int pipe[2];
    char bytes[COPY_SIZE];
};

static int poller;
static bool splicing;

static void open_end(struct end *end, int fd, struct end *other)
{
    end->fd = fd;
    end->other = other;
    end->watched = EPOLLIN;
    checked(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
    if (splicing) {
        checked(pipe(end->pipe), "pipe");
        checked(fcntl(end->pipe[0], F_SETPIPE_SZ, PIPE_SIZE), "F_SETPIPE_SZ");
    }
    watch(poller, EPOLL_CTL_ADD, fd, EPOLLIN, end);
}

static void open_pair(int client, int node)
{
    struct end *near = allocate(1, sizeof *near), *far = allocate(1, sizeof *far);

    open_end(near, client, far);
    open_end(far, node, near);
}

/* Also cancels those of the `count` events still to be handled that are for this end. */
static void close_end(struct end *end, struct epoll_event *events, int count)
{
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == end)
            events[i].events = 0;
    }
    close(end->fd);
    if (splicing) {
        close(end->pipe[0]);
        close(end->pipe[1]);
    }
    free(end);
}

/* This and the next return false when the connection is over. */
static bool pass_on(struct end *from)
{
    int to = from->other->fd;
    ssize_t size = splicing ? splice(from->pipe[0], NULL, to, NULL, from->held, SPLICE_F_NONBLOCK)
                            : send(to, from->bytes + from->taken, from->held, 0);

    if (size < 0)
        return errno == EAGAIN;
    from->held -= size;
    from->taken += size;
    return true;
}

static bool take_in(struct end *from)
{
    ssize_t size = splicing
                       ? splice(from->fd, NULL, from->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK)
                       : recv(from->fd, from->bytes, COPY_SIZE, 0);

    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    from->held = size;
    from->taken = 0;
    return pass_on(from);
}

static void rewatch(struct end *end)
{
    unsigned wanted = (end->held == 0 ? EPOLLIN : 0) | (end->other->held > 0 ? EPOLLOUT : 0);

    if (wanted != end->watched)
        watch(poller, EPOLL_CTL_MOD, end->fd, wanted, end);
    end->watched = wanted;
}

static bool serve(struct end *end, unsigned events)
{
    if (events & (EPOLLERR | EPOLLHUP))
        return false;
    if ((events & EPOLLOUT) && end->other->held > 0 && !pass_on(end->other))
        return false;
    if ((events & EPOLLIN) && end->held == 0 && !take_in(end))
        return false;
    rewatch(end);
    rewatch(end->other);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: relay PORT NODE_PORT copy|splice");

    struct sockaddr_in here = loopback(argv[1]), node = loopback(argv[2]);
    int listener = tcp_socket();

    splicing = strcmp(argv[3], "splice") == 0;
    signal(SIGPIPE, SIG_IGN);
    checked(bind(listener, (struct sockaddr *)&here, sizeof here), "bind");
    checked(listen(listener, SOMAXCONN), "listen");
    poller = checked(epoll_create1(0), "epoll_create1");
    watch(poller, EPOLL_CTL_ADD, listener, EPOLLIN, NULL);
    for (;;) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(poller, events, EVENTS_AT_ONCE, -1);

        while (count-- > 0) {
            struct end *end = events[count].data.ptr;

            if (end == NULL) {
                open_pair(checked(accept(listener, NULL, NULL), "accept"), dial(&node));
            } else if (events[count].events != 0 && !serve(end, events[count].events)) {
                close_end(end->other, events, count);
                close_end(end, events, count);
            }
        }
    }
}
