/* The settings that only dev has. */
#ifndef SANDGATE_APP_PLATFORM_DEV_H
#define SANDGATE_APP_PLATFORM_DEV_H

#include "app/value.h"

struct dev_settings {
    struct http_origin upstream;
    const char *upstream_domain; /* NULL outside remote mode */
};

#endif
