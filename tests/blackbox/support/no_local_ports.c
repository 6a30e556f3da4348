/* Preloaded into the gateway: while a file "no-local-ports" is in its working directory, connect()
 * fails as it does when the ephemeral ports have run out. */
#define _DEFAULT_SOURCE

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int connect(int fd, const struct sockaddr *addr, socklen_t len)
{
    if (access("no-local-ports", F_OK) == 0) {
        errno = EADDRNOTAVAIL;
        return -1;
    }
    return (int)syscall(SYS_connect, fd, addr, len);
}
