/* The commands that work from the settings. Each runs on the main thread, whose loop is open. */
#ifndef SANDGATE_APP_COMMANDS_H
#define SANDGATE_APP_COMMANDS_H

#include "app/settings.h"

typedef bool command_fn(const struct invocation *invocation, const struct settings *settings,
                        struct error *error);

/* `serve` and `dev`: runs the gateway until a signal ends it. */
command_fn command_serve;
/* Shows the settings, loads their files, and asks Redis whether it sends change notices. */
command_fn command_check;

#endif
