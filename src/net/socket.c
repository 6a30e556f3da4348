#include "net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/socket.h>

#include "base/invariant.h"

/* Keep-alive finds a peer that vanished without a word within two minutes. */
static const struct {
    int level, name, value;
} tcp_options[] = {
    { IPPROTO_TCP, TCP_NODELAY, 1 },   { SOL_SOCKET, SO_KEEPALIVE, 1 },
    { IPPROTO_TCP, TCP_KEEPIDLE, 60 }, { IPPROTO_TCP, TCP_KEEPINTVL, 15 },
    { IPPROTO_TCP, TCP_KEEPCNT, 4 },
};

void socket_set_tcp_options(int fd)
{
    for (size_t i = 0; i < COUNT_OF(tcp_options); i++)
        setsockopt(fd, tcp_options[i].level, tcp_options[i].name, &tcp_options[i].value,
                   sizeof(int));
}

int socket_open(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && family != AF_UNIX)
        socket_set_tcp_options(fd);
    return fd;
}
