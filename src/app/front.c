#include "app/front.h"

#include <stdlib.h>

#include "net/listener.h"

struct door {
    struct link link;
    struct front *front;
    const struct port *port;
    struct listener *listener;
};

bool front_open(struct front *front, const struct http_service *service, void *owner)
{
    front->server = http_server_new(service, owner);
    return front->server != NULL;
}

static void on_accept(void *owner, struct conn *conn, const struct address *peer)
{
    const struct door *door = owner;
    bool needs_tls = door->port->role == PORT_TLS;
    struct http_entrance entrance = { .tls = needs_tls || door->front->tls_on_every_port
                                                 ? door->front->tls
                                                 : NULL,
                                      .tls_is_optional = !needs_tls,
                                      .expects_proxy = door->port->expects_proxy };

    http_server_accept(door->front->server, conn, peer, &entrance);
}

/* Inherited sockets may be more or fewer than the threads. Each of either gets at least one of the
 * other. */
bool front_listen(struct front *front, const struct port *port, size_t index, size_t threads)
{
    for (size_t i = index; i < size_max(port->socket_count, threads); i += threads) {
        struct door *door = malloc(sizeof *door);

        if (door == NULL)
            return false;
        *door = (struct door){ .front = front, .port = port };
        list_append(&front->doors, &door->link);
        door->listener = listener_start(port->sockets[i % port->socket_count],
                                        !port_is_for_workers(port), on_accept, door);
        if (door->listener == NULL)
            return false;
    }
    return true;
}

void front_stop_listening(struct front *front)
{
    for (struct link *link; (link = list_pop(&front->doors)) != NULL;) {
        struct door *door = CONTAINER_OF(link, struct door, link);

        listener_stop(door->listener);
        free(door);
    }
}

void front_close(struct front *front)
{
    front_stop_listening(front);
    http_server_free(front->server);
    front->server = NULL;
}
