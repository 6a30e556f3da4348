#include "net/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "net/conn_private.h"
#include "net/guard.h"
#include "net/loop.h"
#include "net/socket.h"
#include "net/timer.h"

enum {
    /* The kernel lowers this to net.core.somaxconn. */
    BACKLOG = 65535,
    /* So that a burst of connections cannot hold up open streams for long. */
    ACCEPTS_PER_TURN = 16,
    PAUSE_MS = 20,
};

struct listener {
    struct event *event;
    struct timer pause;
    bool essential;
    listener_accept_fn *accept;
    void *owner;
};

static int bind_socket(const struct address *address, bool shared)
{
    struct sockaddr_storage storage;
    socklen_t size = address_to_socket(address, &storage);
    int fd = socket_open(storage.ss_family), on = 1, share = shared;

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &share, sizeof share);
    if (storage.ss_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (bind(fd, (struct sockaddr *)&storage, size) != 0 || (shared && listen(fd, BACKLOG) != 0)) {
        int error = errno;

        close(fd);
        errno = error;
        return -1;
    }
    return fd;
}

bool listener_bind(const struct address *address, int *fds, size_t count, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    size_t opened = 0;
    /* With SO_REUSEPORT alone, a second gateway would silently take half of the connections. */
    int trial = bind_socket(address, false);

    if (trial >= 0) {
        close(trial);
        while (opened < count && (fds[opened] = bind_socket(address, true)) >= 0)
            opened++;
    }
    if (opened == count && guard_protect_listener(address))
        return true;
    error_set(error, "cannot listen on %s: %s", address_format(address, text).data,
              strerror(errno));
    while (opened > 0)
        close(fds[--opened]);
    return false;
}

static void pause_accepting(struct listener *listener, const char *why)
{
    log_warning_rarely("new connections have to wait: %s", why);
    event_del(listener->event);
    timer_start(&listener->pause, PAUSE_MS);
}

static void on_pause_over(struct timer *timer)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, pause);

    if (event_add(listener->event, NULL) != 0)
        timer_start(timer, PAUSE_MS);
}

static void on_acceptable(evutil_socket_t listening, short events, void *argument)
{
    struct listener *listener = argument;

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage storage;
        socklen_t size = sizeof storage;

        /* Only the first connection of a turn is known to be there, and worth another's place. */
        if (i > 0 && !conn_has_room(true))
            return;
        /* In the kernel's queue they take none of our memory, and none of their head-timeout. */
        if (i > 0 && line_is_behind(LINE_HANDSHAKES))
            return;
        if (!listener->essential && !conn_make_room(true)) {
            pause_accepting(listener, "max-connections is reached");
            return;
        }
        int fd =
            accept4(listening, (struct sockaddr *)&storage, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                pause_accepting(listener, strerror(errno));
            return;
        }
        struct address peer = address_from_socket((struct sockaddr *)&storage);
        struct conn *conn = conn_open(fd);

        if (conn != NULL)
            listener->accept(listener->owner, conn, &peer);
    }
}

struct listener *listener_start(int fd, bool essential, listener_accept_fn *accept, void *owner)
{
    struct listener *listener = malloc(sizeof *listener);

    if (listener == NULL)
        return NULL;
    *listener = (struct listener){
        .event = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_acceptable, listener),
        .pause.fire = on_pause_over,
        .essential = essential,
        .accept = accept,
        .owner = owner,
    };
    if (listener->event == NULL || event_add(listener->event, NULL) != 0) {
        listener_stop(listener);
        return NULL;
    }
    return listener;
}

void listener_stop(struct listener *listener)
{
    if (listener == NULL)
        return;
    if (listener->event != NULL)
        event_free(listener->event);
    timer_stop(&listener->pause);
    free(listener);
}
