/* The settings that only kruise has. */
#ifndef SANDGATE_APP_PLATFORM_KRUISE_H
#define SANDGATE_APP_PLATFORM_KRUISE_H

#include "app/value.h"

struct kruise_settings {
    bool none;
};

#endif
