/* Standard input and output may be files, which a loop cannot watch, or be shared with a shell,
 * which expects them to block. So a thread copies each to or from a socket, and the tunnel gets
 * that socket's peer. */
#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/cli/tunnel_ends.h"
#include "base/invariant.h"
#include "net/loop.h"

enum {
    COPY_SIZE = 64 * 1024
};

struct bridge {
    int socket;
    int alarm; /* a thread that fails stops the loop with it */
    atomic_int input_errno, output_errno;
    atomic_bool has_failed;
    bool ended_well;
    struct error *error;
};

static bool is_passing(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static bool write_all(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t size = write(fd, bytes.data, bytes.size);

        if (is_passing(size))
            poll(&(struct pollfd){ fd, POLLOUT }, 1, -1);
        else if (size < 0)
            return false;
        else
            bytes = slice_skip(bytes, (size_t)size);
    }
    return true;
}

static void *raise_alarm(struct bridge *bridge, atomic_int *cause)
{
    *cause = errno;
    bridge->has_failed = true;
    eventfd_write(bridge->alarm, 1);
    return NULL;
}

static void *copy_input(void *argument)
{
    struct bridge *bridge = argument;
    char bytes[COPY_SIZE];

    for (;;) {
        struct pollfd watched[] = { { STDIN_FILENO, POLLIN }, { bridge->socket } };

        if (poll(watched, COUNT_OF(watched), -1) < 0 && errno != EINTR)
            return raise_alarm(bridge, &bridge->input_errno);
        if (watched[1].revents != 0)
            return NULL;
        ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);

        if (is_passing(size))
            continue;
        if (size < 0)
            return raise_alarm(bridge, &bridge->input_errno);
        if (size == 0 || !write_all(bridge->socket, (struct slice){ bytes, (size_t)size }))
            break;
    }
    shutdown(bridge->socket, SHUT_WR);
    return NULL;
}

static void *copy_output(void *argument)
{
    struct bridge *bridge = argument;
    char bytes[COPY_SIZE];

    for (;;) {
        ssize_t size = read(bridge->socket, bytes, sizeof bytes);

        if (is_passing(size))
            poll(&(struct pollfd){ bridge->socket, POLLIN }, 1, -1);
        else if (size <= 0)
            break;
        else if (!write_all(STDOUT_FILENO, (struct slice){ bytes, (size_t)size }))
            return raise_alarm(bridge, &bridge->output_errno);
    }
    /* Once its input closes, ssh ends us, and our reason must be printed before that. */
    if (bridge->has_failed)
        return NULL;
    /* Closing is not enough for a socket that is standard input too. */
    shutdown(STDOUT_FILENO, SHUT_WR);
    if (close(STDOUT_FILENO) != 0)
        return raise_alarm(bridge, &bridge->output_errno);
    /* A person at a terminal has nothing more to say to a server that has finished. */
    if (isatty(STDIN_FILENO))
        shutdown(bridge->socket, SHUT_WR);
    return NULL;
}

static void on_alarm(evutil_socket_t fd, short events, void *argument)
{
    loop_stop();
}

static void on_done(void *owner, const char *failure)
{
    struct bridge *bridge = owner;

    bridge->ended_well = failure == NULL || error_set(bridge->error, "%s", failure);
    if (failure != NULL)
        bridge->has_failed = true;
    loop_stop();
}

/* Both threads end once the tunnel has closed its socket. */
static void copy_until_done(struct bridge *bridge)
{
    pthread_t input, output;
    bool has_input = pthread_create(&input, NULL, copy_input, bridge) == 0;
    bool has_output = has_input && pthread_create(&output, NULL, copy_output, bridge) == 0;

    if (has_output)
        loop_run();
    tunnel_cut_all();
    if (has_input)
        pthread_join(input, NULL);
    if (has_output)
        pthread_join(output, NULL);
}

static void run_bridge(struct bridge *bridge, const struct tunnel_options *options)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return;
    struct conn *local = conn_open(pair[0]);

    bridge->socket = pair[1];
    if (local != NULL && tunnel_open(options, local, on_done, bridge))
        copy_until_done(bridge);
    close(bridge->socket);
}

bool tunnel_run_on_stdio(const struct tunnel_options *options, struct error *error)
{
    struct bridge bridge = { .alarm = eventfd(0, EFD_CLOEXEC), .error = error };

    error_set(error, "out of memory, descriptors or threads");
    if (bridge.alarm < 0)
        return false;
    struct event *alarm = event_new(loop_base(), bridge.alarm, EV_READ, on_alarm, NULL);

    if (alarm != NULL && event_add(alarm, NULL) == 0)
        run_bridge(&bridge, options);
    if (alarm != NULL)
        event_free(alarm);
    close(bridge.alarm);
    if (bridge.input_errno != 0)
        return error_set(error, "cannot read standard input: %s", strerror(bridge.input_errno));
    if (bridge.output_errno != 0)
        return error_set(error, "cannot write standard output: %s", strerror(bridge.output_errno));
    return bridge.ended_well;
}
