/* Keeps the verifier's keys current: reads the provider's CA from a ConfigMap, then its discovery
 * document, then its keys. When that fails, the keys in use stay. It belongs to one thread. */
#ifndef SANDGATE_PROFILES_KRUISE_OIDC_H
#define SANDGATE_PROFILES_KRUISE_OIDC_H

#include "profiles/kruise/kube.h"

struct oidc_options {
    struct http_url discovery;
    const char *ca_namespace, *ca_name, *ca_key;
    uint64_t refresh_ms;
};

struct oidc;

/* Both sets of options must outlive it. NULL when memory has run out. */
struct oidc *oidc_start(const struct oidc_options *options, const struct kube_options *kube);
/* Leaves the verifier without keys. Accepts NULL. */
void oidc_stop(struct oidc *oidc);

#endif
