/* The settings that only cube has. */
#ifndef SANDGATE_APP_PLATFORM_CUBE_H
#define SANDGATE_APP_PLATFORM_CUBE_H

#include "profiles/cube/records.h"
#include "profiles/cube/registry.h"

struct cube_settings {
    const char *global_conf;
    const char *admin_token;
    struct cube_record_options records;
    struct cube_registry_options registry; /* without a proxy_id, there is none */
};

#endif
