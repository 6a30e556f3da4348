/* How OpenKruise's sandbox-gateway finds targets, checks tokens and words errors. */
#ifndef SANDGATE_PROFILES_KRUISE_DIALECT_H
#define SANDGATE_PROFILES_KRUISE_DIALECT_H

#include "proxy/dialect.h"

#define KRUISE_ACCESS_TOKEN_FIELD "x-access-token"

struct kruise_options {
    const char *id_field, *port_field, *host_field, *traffic_token_field;
    uint64_t default_port;
    bool checks_jwt, runtime_mtls, allows_loopback;
    uint64_t clock_skew_ms;
};

struct cluster;

/* The dialect borrows both. */
void kruise_dialect_fill(struct dialect *dialect, struct cluster *cluster,
                         const struct kruise_options *options);

#endif
