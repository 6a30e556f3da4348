/* The commands that work from the settings. Each runs on the main thread, whose loop is open. */
#ifndef SANDGATE_APP_COMMANDS_H
#define SANDGATE_APP_COMMANDS_H

#include "app/cli/cli.h"

typedef bool command_fn(const struct invocation *invocation, const struct settings *settings,
                        struct error *error);

/* Runs the gateway until a signal ends it. */
command_fn command_serve;
/* Shows the settings, loads their files, and asks Redis whether it sends change notices. */
command_fn command_check;

/* Those that call the admin API of a running gateway. */
extern const struct cli_command route_commands[], explain_commands[], fleet_commands[],
    sign_commands[];
bool command_import_routes(struct cli *cli);
/* It goes to a gateway's sandbox port instead. */
extern const struct cli_command tunnel_commands[];

#endif
