#include "app/upgrade.h"

#include <errno.h>
#include <event2/event.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/ports.h"
#include "base/buffer.h"
#include "net/loop.h"
#include "net/tickets.h"

/* Holds descriptor numbers with commas between: first the channel between the two processes, then
 * the listening sockets, with "b" before a borrowed one. Other releases must understand it. */
#define HANDOVER_VARIABLE "_SANDGATE_HANDOVER"

enum {
    PATIENCE_S = 30
};

struct successor {
    pid_t pid;
    int channel;
    struct event *event;
    successor_done_fn *done;
    void *owner;
};

/* Duplicating a descriptor onto itself keeps it open across exec. */
static void hand_over(int fd, const char *prefix, posix_spawn_file_actions_t *actions,
                      struct buffer *variable)
{
    buffer_printf(variable, "%s%d", prefix, fd);
    variable->failed |= posix_spawn_file_actions_adddup2(actions, fd, fd) != 0;
}

/* The caller frees the array, which borrows all its strings. */
static char **environment_with(char *const *environment, char *variable)
{
    size_t count = 0;

    while (environment[count] != NULL)
        count++;
    char **copy = calloc(count + 2, sizeof *copy), **at = copy;

    if (copy == NULL)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (!slice_starts_with(slice_of(environment[i]), SLICE(HANDOVER_VARIABLE "=")))
            *at++ = environment[i];
    }
    *at = variable;
    return copy;
}

/* Returns an errno. The program is found by the name that we were started by, so a replaced file
 * or link leads to the new one. */
static int spawn(pid_t *pid, const struct invocation *invocation, const struct link *ports,
                 int channel)
{
    posix_spawn_file_actions_t actions;
    struct buffer variable = { 0 };
    int failure = posix_spawn_file_actions_init(&actions);

    if (failure != 0)
        return failure;
    hand_over(channel, HANDOVER_VARIABLE "=", &actions, &variable);
    LIST_EACH (link, ports) {
        const struct port *port = CONTAINER_OF(link, struct port, link);

        for (size_t i = 0; i < port->socket_count; i++)
            hand_over(port->sockets[i], port->borrowed ? ",b" : ",", &actions, &variable);
    }
    buffer_append(&variable, SLICE("\0"));
    char **environment = environment_with(invocation->environment, variable.memory);

    failure = variable.failed || environment == NULL
                  ? ENOMEM
                  : posix_spawnp(pid, invocation->arguments[0], &actions, NULL,
                                 invocation->arguments, environment);
    free(environment);
    buffer_clear(&variable);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

void successor_cancel(struct successor *successor)
{
    if (successor == NULL)
        return;
    if (successor->pid > 0) {
        kill(successor->pid, SIGKILL);
        waitpid(successor->pid, NULL, 0);
    }
    if (successor->event != NULL)
        event_free(successor->event);
    close(successor->channel);
    free(successor);
}

static void on_answer(evutil_socket_t channel, short events, void *argument)
{
    struct successor *successor = argument, ended = *successor;
    struct error error = { "the new process ended before it could serve" };
    char word;
    bool serves = recv(channel, &word, 1, MSG_DONTWAIT) == 1;

    if (events & EV_TIMEOUT)
        error_set(&error, "the new process could not serve within %d s", PATIENCE_S);
    if (serves)
        successor->pid = 0;
    successor_cancel(successor);
    ended.done(ended.owner, serves ? ended.pid : 0, &error);
}

struct successor *successor_start(const struct invocation *invocation, const struct link *ports,
                                  successor_done_fn *done, void *owner, struct error *error)
{
    struct own_ticket_secrets secrets = tickets_export();
    struct successor *successor = malloc(sizeof *successor);
    int ends[2];

    if (successor == NULL || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, "%s", strerror(errno));
        free(successor);
        return NULL;
    }
    *successor = (struct successor){
        .channel = ends[0],
        .event = event_new(loop_base(), ends[0], EV_READ, on_answer, successor),
        .done = done,
        .owner = owner,
    };
    bool prepared = successor->event != NULL &&
                    event_add(successor->event, &(struct timeval){ .tv_sec = PATIENCE_S }) == 0 &&
                    send(ends[0], &secrets, sizeof secrets, 0) > 0;
    int failure = prepared ? spawn(&successor->pid, invocation, ports, ends[1]) : ENOMEM;

    close(ends[1]);
    if (failure == 0)
        return successor;
    error_set(error, "cannot run %s: %s", invocation->arguments[0], strerror(failure));
    successor_cancel(successor);
    return NULL;
}

bool predecessor_inherit(int *predecessor, struct link *ports, struct error *error)
{
    struct slice rest = slice_of(getenv(HANDOVER_VARIABLE));
    struct own_ticket_secrets secrets;

    *predecessor = -1;
    while (rest.size > 0) {
        struct slice word = slice_split(&rest, ',');
        bool borrowed = slice_starts_with(word, SLICE("b"));
        uint64_t fd;

        if (!slice_to_number(slice_skip(word, borrowed), INT_MAX, &fd))
            return error_set(error, HANDOVER_VARIABLE " is not a list of descriptors");
        if (*predecessor < 0)
            *predecessor = (int)fd;
        else if (!ports_inherit(ports, (int)fd, borrowed, error))
            return false;
    }
    if (*predecessor >= 0 &&
        recv(*predecessor, &secrets, sizeof secrets, MSG_DONTWAIT | MSG_TRUNC) == sizeof secrets)
        tickets_import(&secrets);
    return true;
}

void predecessor_relieve(int predecessor)
{
    send(predecessor, "R", 1, 0);
    close(predecessor);
}
