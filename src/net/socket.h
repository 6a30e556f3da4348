/* The options that every TCP socket of ours has. Accepted sockets inherit them. */
#ifndef SANDGATE_NET_SOCKET_H
#define SANDGATE_NET_SOCKET_H

/* A non-blocking stream socket, or -1 with errno set. */
int socket_open(int family);
/* For a socket that another program opened. */
void socket_set_tcp_options(int fd);

#endif
