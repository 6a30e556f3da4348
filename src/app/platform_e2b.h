/* The settings that only e2b has. */
#ifndef SANDGATE_APP_PLATFORM_E2B_H
#define SANDGATE_APP_PLATFORM_E2B_H

#include "app/value.h"

struct e2b_settings {
    bool none;
};

#endif
