/* Runs a gateway until a signal ends it. */
#ifndef SANDGATE_APP_SERVE_H
#define SANDGATE_APP_SERVE_H

#include <sys/signalfd.h>

#include "app/settings.h"

/* What goes on beside the gateway. Embedded in its owner; either function may be NULL. */
struct companion {
    /* Once connections are accepted. False stops the gateway. */
    bool (*on_listening)(struct companion *companion, struct error *error);
    /* Takes every signal instead of the gateway, and SIGCHLD and SIGUSR1 too. False stops it. */
    bool (*on_signal)(struct companion *companion, const struct signalfd_siginfo *signal);
};

bool serve(const struct invocation *invocation, const struct settings *settings,
           struct companion *companion, struct error *error);

#endif
