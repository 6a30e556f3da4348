/* The settings that only dev has. */
#ifndef SANDGATE_APP_PLATFORM_DEV_H
#define SANDGATE_APP_PLATFORM_DEV_H

#include "app/value.h"

struct dev_settings {
    bool none;
};

#endif
