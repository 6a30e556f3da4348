/* The settings that only e2b has. */
#ifndef SANDGATE_APP_PLATFORM_E2B_H
#define SANDGATE_APP_PLATFORM_E2B_H

#include "app/presets.h"
#include "app/value.h"

struct e2b_settings {
    struct http_origin api;
    uint64_t max_resumes;
    struct http_url oauth_url;
    const char *oauth_client_id, *oauth_client_secret;
};

/* Reads the variables of client-proxy's job. */
bool e2b_read_variables(struct presets *presets, struct error *error);

#endif
