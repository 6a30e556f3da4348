/* What `sandgate dev` says when it has started. */
#ifndef SANDGATE_APP_BANNER_H
#define SANDGATE_APP_BANNER_H

#include "app/settings.h"

void banner_print(const struct settings *settings);

#endif
