/* The command of `sandgate dev -- COMMAND`. It has our terminal and process group, and the gateway
 * stands in for it: signals go on to it, and its end is ours. */
#ifndef SANDGATE_APP_DEV_CHILD_H
#define SANDGATE_APP_DEV_CHILD_H

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    /* As env(1) has them. */
    EXIT_BEFORE_COMMAND = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NO_SUCH_COMMAND = 127,
};

/* Zero it, and set words. */
struct dev_child {
    char *const *words;
    struct buffer variables; /* each "NAME=value" and a NUL, to add to our environment */
    int output;
    struct rlimit descriptors;
    pid_t pid;
    int status; /* as from wait() */
};

/* Before the gateway opens. Keeps our standard output for the command, so from now on all that we
 * print goes to standard error. */
bool dev_child_prepare(struct dev_child *child, struct error *error);
/* The caller has blocked SIGCHLD. */
bool dev_child_start(struct dev_child *child, struct error *error);
/* Acts on any signal that we have got. False once the command has ended. */
bool dev_child_take_signal(struct dev_child *child, const struct signalfd_siginfo *signal);

/* Returns its exit status. If a signal has killed it, the same one kills us. */
int dev_child_share_fate(const struct dev_child *child);

#endif
