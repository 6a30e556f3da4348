/* The settings that only cube has. */
#ifndef SANDGATE_APP_PLATFORM_CUBE_H
#define SANDGATE_APP_PLATFORM_CUBE_H

#include "app/value.h"

struct cube_settings {
    bool none;
};

#endif
