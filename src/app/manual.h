/* Writes the man page from the tables of commands and settings. */
#ifndef SANDGATE_APP_MANUAL_H
#define SANDGATE_APP_MANUAL_H

#include "app/help.h"

void manual_print(const struct gateway_command *commands);

#endif
