/* Says what may come next on a command line. The scripts in conf/completions only pass it on. */
#ifndef SANDGATE_APP_COMPLETION_H
#define SANDGATE_APP_COMPLETION_H

#include "app/help.h"

/* The words follow the program's name, and the last is the one being typed. Prints a line for each
 * candidate: the whole word, and perhaps a tab and its meaning. False if a file name belongs there,
 * which the shell completes best. */
bool completion_print(char *const *words, const struct gateway_command *commands);

#endif
