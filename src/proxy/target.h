/* Finds which sandbox and port a request is for, from the request alone. No I/O. */
#ifndef SANDGATE_PROXY_TARGET_H
#define SANDGATE_PROXY_TARGET_H

#include "http/head.h"
#include "proxy/failure.h"
#include "proxy/options.h"
#include "routes/route.h"

enum target_source {
    TARGET_BY_HOST,
    TARGET_BY_HEADERS,
    TARGET_BY_PATH,
    TARGET_API
};

struct target {
    enum target_source source;
    uint16_t port;
    uint16_t id_size;
    bool id_was_folded;  /* the request has it with capitals */
    struct slice domain; /* points into the request; empty for an IP address or localhost */
    struct slice prefix; /* the part of the path that named it */
    char id[SANDBOX_ID_MAX];
};

static inline struct slice target_id(const struct target *target)
{
    return (struct slice){ target->id, target->id_size };
}

/* On failure *detail may say more, and the target's ID is empty. */
enum failure target_find(const struct head *request, const struct proxy_options *options,
                         struct target *target, const char **detail);
/* Is it one of our domains? With none configured, any is. */
bool target_domain_is_served(struct slice domain, const struct proxy_options *options);

#endif
