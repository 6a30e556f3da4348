/* Giving up root. */
#ifndef SANDGATE_APP_USER_H
#define SANDGATE_APP_USER_H

#include "base/error.h"

bool user_exists(const char *name, struct error *error);
/* Takes on the user's ID and groups for good. Succeeds at once when we are that user already. */
bool user_become(const char *name, struct error *error);

#endif
