#include "app/dev_ports.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "app/sources.h"
#include "base/buffer.h"
#include "net/socket.h"

enum {
    SEARCH_MAX = 100
};

static bool address_is_taken(struct address address, uint16_t port)
{
    struct sockaddr_storage storage;

    address.port = port;
    socklen_t size = address_to_socket(&address, &storage);
    int fd = socket_open(storage.ss_family), on = 1;

    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    bool is_taken = bind(fd, (struct sockaddr *)&storage, size) != 0 && errno == EADDRINUSE;

    close(fd);
    return is_taken;
}

static bool is_taken(const struct endpoint *endpoint, uint16_t port)
{
    for (size_t i = 0; i < endpoint->count; i++) {
        if (address_is_taken(endpoint->addresses[i], port))
            return true;
    }
    return false;
}

static bool is_wanted(const struct settings *settings, uint16_t port)
{
    LIST_EACH (link, &settings->assignments) {
        const struct endpoint *endpoint = settings_endpoint_at(link);

        if (endpoint != NULL && endpoint->addresses[0].port == port)
            return true;
    }
    return false;
}

/* The next one up, but not the one that was suggested last. */
static uint16_t find_free(const struct settings *settings, const struct endpoint *endpoint,
                          uint16_t last)
{
    uint16_t port = endpoint->addresses[0].port;

    for (unsigned tries = 0; tries < SEARCH_MAX; tries++) {
        port = port == UINT16_MAX ? UINT16_MAX - SEARCH_MAX : port + 1;
        if (port != last && !is_wanted(settings, port) && !is_taken(endpoint, port))
            break;
    }
    return port;
}

void dev_ports_explain(const struct settings *settings, struct error *error)
{
    struct buffer taken = { 0 }, flags = { 0 };
    uint16_t suggestion = 0;
    size_t count = 0;

    if (strstr(error->text, strerror(EADDRINUSE)) == NULL)
        return;
    LIST_EACH (link, &settings->assignments) {
        const struct endpoint *endpoint = settings_endpoint_at(link);

        if (endpoint == NULL || !is_taken(endpoint, endpoint->addresses[0].port))
            continue;
        suggestion = find_free(settings, endpoint, suggestion);
        buffer_printf(&taken, "%s%u", count++ > 0 ? " and " : "", endpoint->addresses[0].port);
        buffer_printf(&flags, " --%s localhost:%u",
                      CONTAINER_OF(link, struct assignment, link)->setting->name, suggestion);
    }
    if (count > 0)
        error_set(error, "another program has port%s %.*s%s. Stop it, or start with:\n\n %.*s\n",
                  count > 1 ? "s" : "", SLICE_ARGS(buffer_view(&taken)),
                  count > 1 ? ", perhaps another `sandgate dev`" : "",
                  SLICE_ARGS(buffer_view(&flags)));
    buffer_clear(&taken);
    buffer_clear(&flags);
}
