/* `sandgate dev` and its subcommands. */
#ifndef SANDGATE_APP_DEV_H
#define SANDGATE_APP_DEV_H

#include "app/commands.h"
#include "app/dev_child.h"

command_fn command_dev, command_dev_env, command_dev_ca;

/* Like command_dev(), but for as long as the child runs, if there is one. */
bool dev_serve(const struct invocation *invocation, const struct settings *settings,
               struct dev_child *child, struct error *error);

#endif
