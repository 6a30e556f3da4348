/* The settings that only kruise has. */
#ifndef SANDGATE_APP_PLATFORM_KRUISE_H
#define SANDGATE_APP_PLATFORM_KRUISE_H

#include "app/value.h"
#include "profiles/kruise/cluster.h"
#include "profiles/kruise/dialect.h"
#include "profiles/kruise/oidc.h"

struct kruise_settings {
    struct http_origin kube_url;
    const char *kube_ca, *kube_token_file;
    bool checks_access_tokens;
    struct cluster_options cluster;
    struct kruise_options dialect;
    struct oidc_options oidc;
};

#endif
