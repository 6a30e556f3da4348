#include "net/guard.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct protected_address {
    struct address address;
    struct protected_address *next;
};

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct protected_address *protected_addresses;

/* Connecting a datagram socket sends nothing, but picks a source address: for one of this
 * machine's own, that very address. When we cannot tell, the safe answer is yes. */
bool address_is_this_machine(const struct address *address)
{
    if (address_is_loopback(address))
        return true;
    struct sockaddr_storage storage;
    struct sockaddr *socket_address = (struct sockaddr *)&storage;
    socklen_t size = address_to_socket(address, &storage);
    int fd = socket(storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return true;
    bool routed =
        connect(fd, socket_address, size) == 0 && getsockname(fd, socket_address, &size) == 0;
    struct address source = address_from_socket(socket_address);

    close(fd);
    return routed && address_same_ip(&source, address);
}

static bool is_listed(const struct address *address)
{
    for (const struct protected_address *at = protected_addresses; at != NULL; at = at->next) {
        if (at->address.port == address->port && address_same_ip(&at->address, address))
            return true;
    }
    return false;
}

bool guard_protect_listener(const struct address *address)
{
    struct address everywhere = { .port = address->port };
    bool ok = true;

    if (address_is_unspecified(address))
        address = &everywhere;
    pthread_rwlock_wrlock(&lock);
    if (!is_listed(address)) {
        struct protected_address *entry = malloc(sizeof *entry);

        ok = entry != NULL;
        if (ok) {
            *entry = (struct protected_address){ *address, protected_addresses };
            protected_addresses = entry;
        }
    }
    pthread_rwlock_unlock(&lock);
    return ok;
}

bool guard_protect_server(const struct address *address)
{
    struct address everywhere = { .port = address->port };

    return guard_protect_listener(address) &&
           (!address_is_this_machine(address) || guard_protect_listener(&everywhere));
}

bool guard_permits(enum guard guard, const struct address *address)
{
    struct address everywhere = { .port = address->port };

    if (guard == GUARD_NONE)
        return true;
    if (!address_is_ordinary(address) ||
        (guard == GUARD_NO_LOOPBACK && address_is_loopback(address)))
        return false;
    pthread_rwlock_rdlock(&lock);
    bool listed = is_listed(address), port_listed = is_listed(&everywhere);

    pthread_rwlock_unlock(&lock);
    return !listed && !(port_listed && address_is_this_machine(address));
}
