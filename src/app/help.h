/* Describes the settings and commands: for a terminal, a page of the manual, or a shell. */
#ifndef SANDGATE_APP_HELP_H
#define SANDGATE_APP_HELP_H

#include "app/commands.h"
#include "app/setting_table.h"
#include "base/buffer.h"

#define HELP_FORMAT_FLAG "--help="

/* A command that works from the settings. A table of them ends with a zeroed row. */
struct gateway_command {
    const char *name; /* one word, or two */
    command_fn *run;
    const char *summary;
    bool dev;
};

/* Appends the help, then what the table knows. Words to be typed as they are stand in backticks. */
void help_describe(const struct setting *setting, struct buffer *text);

void help_print_settings(void);
/* The whole of docs/settings.md. */
void help_print_reference(void);
/* For arguments that begin with HELP_FORMAT_FLAG and `markdown`, `man` or `complete`. Returns the
 * exit status. */
int help_print_as(char *const *arguments, const struct gateway_command *commands);

#endif
