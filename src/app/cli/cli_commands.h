/* Finds and runs the commands that call the admin API. */
#ifndef SANDGATE_APP_CLI_COMMANDS_H
#define SANDGATE_APP_CLI_COMMANDS_H

#include <stdio.h>

#include "app/cli/cli.h"

enum {
    EXIT_USAGE = 2
};

/* Counting through all the tables. NULL after the last. */
const struct cli_command *cli_command_at(size_t index);
/* The first word of the command that is most like this one. */
struct slice cli_nearest_word(struct slice word);
/* A line for each command that begins with the word, or for all if it is empty. */
void cli_print_commands(FILE *to, struct slice word);
/* For arguments whose command begins with such a word. Returns the exit status. */
int cli_main(char *const *arguments, char *const *environment, bool wants_help);

#endif
