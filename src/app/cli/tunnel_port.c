/* A local port whose connections each get a tunnel. */
#include <event2/event.h>
#include <signal.h>
#include <unistd.h>

#include "app/cli/tunnel_ends.h"
#include "app/machine.h"
#include "base/invariant.h"
#include "base/log.h"
#include "net/listener.h"
#include "net/loop.h"

enum {
    /* For the loop, the listeners and name lookups. */
    RESERVED_DESCRIPTORS = 32
};

struct entrance {
    int fd;
    struct listener *listener; /* NULL unless it is open */
};

static void on_done(void *owner, const char *failure)
{
    if (failure != NULL)
        log_warning("%s", failure);
}

static void on_accept(void *options, struct conn *conn, const struct address *peer)
{
    if (!tunnel_open(options, conn, on_done, NULL))
        log_warning_rarely("a connection was refused: out of memory");
}

static bool open_entrance(struct entrance *entrance, const struct address *address,
                          const struct tunnel_options *options, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];

    if (!listener_bind(address, &entrance->fd, 1, error))
        return false;
    entrance->listener = listener_start(entrance->fd, false, on_accept, (void *)options);
    if (entrance->listener == NULL) {
        close(entrance->fd);
        return error_set(error, "out of memory");
    }
    log_info("listening on %s for %s", address_format(address, text).data, options->authority);
    return true;
}

static bool serve(const struct tunnel_options *options, const struct endpoint *endpoint,
                  struct error *error)
{
    struct entrance entrances[COUNT_OF(endpoint->addresses)] = { 0 };

    if (!open_entrance(&entrances[0], &endpoint->addresses[0], options, error))
        return false;
    /* The machine may have no IPv6. */
    if (endpoint->count > 1 &&
        !open_entrance(&entrances[1], &endpoint->addresses[1], options, error))
        log_warning("%s", error->text);
    loop_run();
    tunnel_cut_all();
    for (size_t i = 0; i < COUNT_OF(entrances) && entrances[i].listener != NULL; i++) {
        listener_stop(entrances[i].listener);
        close(entrances[i].fd);
    }
    return true;
}

static void on_signal(evutil_socket_t number, short events, void *argument)
{
    loop_stop();
}

bool tunnel_run_on_port(const struct tunnel_options *options, const struct endpoint *endpoint,
                        struct error *error)
{
    struct event *signals[] = { evsignal_new(loop_base(), SIGINT, on_signal, NULL),
                                evsignal_new(loop_base(), SIGTERM, on_signal, NULL) };
    bool ok = true;

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        ok = ok && signals[i] != NULL && event_add(signals[i], NULL) == 0;
    conn_set_limit(size_minus(machine_raise_descriptor_limit(), RESERVED_DESCRIPTORS));
    ok = ok ? serve(options, endpoint, error) : error_set(error, "cannot watch for signals");
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (signals[i] != NULL)
            event_free(signals[i]);
    }
    return ok;
}
