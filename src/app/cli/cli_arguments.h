/* Reads the words and flags of a command that calls the admin API, and describes them. */
#ifndef SANDGATE_APP_CLI_ARGUMENTS_H
#define SANDGATE_APP_CLI_ARGUMENTS_H

#include "app/cli/cli.h"

/* Those of every command that calls the API. */
extern const struct cli_option cli_common_options[];

/* Fills the cli. Flags that are settings go to `settings`, which has room for all the arguments. */
bool cli_read_arguments(struct cli *cli, const struct cli_command *command, char *const *arguments,
                        char **settings);
void cli_print_help(const struct cli_command *command);

#endif
