/* What the benchmark's small programs share. They talk to 127.0.0.1 alone, and end at any fault. */
#ifndef BENCH_LOOPBACK_H
#define BENCH_LOOPBACK_H

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    EVENTS_AT_ONCE = 512
};

static inline int checked(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static inline void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (memory == NULL)
        err(1, "calloc");
    return memory;
}

static inline struct sockaddr_in loopback(const char *port)
{
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons(strtol(port, NULL, 10)),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

/* Without Nagle's delay. A listener passes that on to the sockets it accepts. */
static inline int tcp_socket(void)
{
    int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1;

    checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    return fd;
}

static inline int dial(const struct sockaddr_in *to)
{
    int fd = tcp_socket();

    checked(connect(fd, (const struct sockaddr *)to, sizeof *to), "connect");
    return fd;
}

static inline void watch(int poller, int operation, int fd, unsigned events, void *data)
{
    struct epoll_event event = { .events = events, .data.ptr = data };

    checked(epoll_ctl(poller, operation, fd, &event), "epoll_ctl");
}

#endif
