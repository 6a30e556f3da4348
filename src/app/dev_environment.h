/* The variables that point SDKs, curl, Node and Python at `sandgate dev`, and the files that they
 * name. Each adds to what the process's environment has, and adding twice changes nothing. */
#ifndef SANDGATE_APP_DEV_ENVIRONMENT_H
#define SANDGATE_APP_DEV_ENVIRONMENT_H

#include "app/dev_authority.h"
#include "app/settings.h"
#include "base/buffer.h"

/* Appends "NAME=value" and a NUL for each. Clear the buffer even after a failure. */
bool dev_environment_make(const struct settings *settings, const struct dev_authority *authority,
                          struct buffer *variables, struct error *error);

#endif
