#include "app/ports.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/machine.h"
#include "base/invariant.h"
#include "base/log.h"
#include "net/guard.h"
#include "net/listener.h"
#include "net/socket.h"

static const char *const flag_for_role[] = { [PORT_CLEARTEXT] = "--listen",
                                             [PORT_TLS] = "--listen-tls",
                                             [PORT_ADMIN] = "--admin",
                                             [PORT_PROBES] = "--probes",
                                             [PORT_ANNEX] = "--platform-listen" };

static struct port *find_port(const struct link *ports, const struct address *address)
{
    LIST_EACH (link, ports) {
        struct port *port = CONTAINER_OF(link, struct port, link);

        if (port->address.port == address->port && address_same_ip(&port->address, address))
            return port;
    }
    return NULL;
}

/* The port at this address, made if need be, with room for more sockets. */
static struct port *grow_port(struct link *ports, const struct address *address, size_t more)
{
    struct port *port = find_port(ports, address);

    if (port == NULL) {
        port = calloc(1, sizeof *port);
        if (port == NULL)
            return NULL;
        port->address = *address;
        list_append(ports, &port->link);
    }
    int *sockets = reallocarray(port->sockets, port->socket_count + more, sizeof *sockets);

    if (sockets == NULL)
        return NULL;
    port->sockets = sockets;
    return port;
}

static void close_port(struct port *port)
{
    for (size_t i = 0; i < port->socket_count; i++)
        close(port->sockets[i]);
    link_remove(&port->link);
    free(port->sockets);
    free(port);
}

bool ports_inherit(struct link *ports, int fd, bool borrowed, struct error *error)
{
    struct sockaddr_storage storage = { 0 };
    int listening = 0;
    socklen_t size = sizeof storage, flag_size = sizeof listening;

    getsockname(fd, (struct sockaddr *)&storage, &size);
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &flag_size);
    struct address address = address_from_socket((struct sockaddr *)&storage);

    if (!listening || address.port == 0)
        return error_set(error, "inherited descriptor %d is not a listening TCP socket", fd);
    struct port *port = grow_port(ports, &address, 1);

    if (port == NULL || !guard_protect_listener(&address))
        return error_set(error, "out of memory");
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    socket_set_tcp_options(fd);
    port->borrowed = borrowed;
    port->sockets[port->socket_count++] = fd;
    return true;
}

static bool explain_bind_failure(enum port_role role, int cause, struct error *error)
{
    if (cause == EADDRINUSE)
        error_set(error,
                  "%s. Another program has that port: stop it, or choose a free port with "
                  "%s HOST:PORT",
                  error->text, flag_for_role[role]);
    else if (cause == EACCES)
        error_set(error, "%s. A port below 1024 needs root or CAP_NET_BIND_SERVICE", error->text);
    return false;
}

static bool bind_port(struct link *ports, const struct address *address, enum port_role role,
                      size_t count, struct error *error)
{
    struct port *port = grow_port(ports, address, count);

    if (port == NULL)
        return error_set(error, "out of memory");
    if (!listener_bind(address, port->sockets, count, error))
        return explain_bind_failure(role, errno, error);
    port->socket_count = count;
    return true;
}

/* Gives the role to the endpoint's ports that exist, and returns how many those are. */
static size_t claim(struct link *ports, const struct endpoint *endpoint, enum port_role role)
{
    size_t claimed = 0;

    for (size_t i = 0; i < endpoint->count; i++) {
        struct port *port = find_port(ports, &endpoint->addresses[i]);

        if (port != NULL) {
            port->role = role;
            port->expects_proxy = endpoint->expects_proxy;
            claimed++;
        }
    }
    return claimed;
}

static bool bind_endpoint(struct link *ports, const struct endpoint *endpoint, enum port_role role,
                          size_t sockets, struct error *error)
{
    if (claim(ports, endpoint, role) > 0)
        return true;
    for (size_t i = 0; i < endpoint->count && (i == 0 || machine_has_ipv6()); i++) {
        if (!bind_port(ports, &endpoint->addresses[i], role, sockets, error))
            return false;
    }
    claim(ports, endpoint, role);
    return true;
}

/* An upgrade may drop a listener, but a socket unit that disagrees with us is a mistake. */
static bool settle_unclaimed(struct link *ports, struct error *error)
{
    LIST_EACH (link, ports) {
        struct port *port = CONTAINER_OF(link, struct port, link);
        char text[ADDRESS_TEXT_SIZE];

        if (port->role != PORT_UNCLAIMED)
            continue;
        address_format(&port->address, text);
        if (port->borrowed)
            return error_set(error,
                             "the service manager passed a socket on %s: name that address "
                             "in listen, listen-tls, admin or probes",
                             text);
        log_info("no longer listening on %s", text);
        close_port(port);
    }
    return true;
}

bool ports_open(struct link *ports, const struct settings *settings, size_t workers,
                struct error *error)
{
    const struct {
        const struct endpoint *endpoints;
        size_t count;
        enum port_role role;
        size_t sockets;
    } wanted[] = {
        { settings->listen.items, settings->listen.count, PORT_CLEARTEXT, workers },
        { settings->listen_tls.items, settings->listen_tls.count, PORT_TLS, workers },
        { &settings->admin, 1, PORT_ADMIN, 1 },
        { &settings->probes, 1, PORT_PROBES, 1 },
        { &settings->platform_listen, 1, PORT_ANNEX, 1 },
    };

    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        for (size_t j = 0; j < wanted[i].count; j++)
            claim(ports, &wanted[i].endpoints[j], wanted[i].role);
    }
    if (!settle_unclaimed(ports, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        for (size_t j = 0; j < wanted[i].count; j++) {
            if (!bind_endpoint(ports, &wanted[i].endpoints[j], wanted[i].role, wanted[i].sockets,
                               error))
                return false;
        }
    }
    return true;
}

static bool ends_with_us(const struct port *port)
{
    return port_is_for_workers(port) && !port->borrowed;
}

/* A dropped SYN is sent again a second later, and is then refused, or reaches our replacement.
 * Where the kernel forbids the filter, only a client that connects in the last instant is reset. */
void ports_seal(const struct link *ports)
{
    static struct sock_filter drop_syn[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    static const struct sock_fprog program = { COUNT_OF(drop_syn), drop_syn };

    LIST_EACH (link, ports) {
        const struct port *port = CONTAINER_OF(link, struct port, link);

        for (size_t i = 0; ends_with_us(port) && i < port->socket_count; i++)
            setsockopt(port->sockets[i], SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
    }
}

bool ports_are_vacant(const struct link *ports)
{
    LIST_EACH (link, ports) {
        const struct port *port = CONTAINER_OF(link, struct port, link);

        for (size_t i = 0; ends_with_us(port) && i < port->socket_count; i++) {
            struct pollfd queue = { .fd = port->sockets[i], .events = POLLIN };

            if (poll(&queue, 1, 0) > 0)
                return false;
        }
    }
    return true;
}

void ports_close(struct link *ports, bool admin_too)
{
    LIST_EACH (link, ports) {
        struct port *port = CONTAINER_OF(link, struct port, link);

        if (admin_too || port_is_for_workers(port))
            close_port(port);
    }
}
