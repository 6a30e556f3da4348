/* A paused sandbox has no catalogue entry, so on a miss E2B's API is asked to resume it. The API
 * checks the request's tokens: only requests that agree in sandbox, port and tokens share a call.
 *
 * The calls are made on the thread that made the resumer. */
#ifndef SANDGATE_PROFILES_E2B_RESUMER_H
#define SANDGATE_PROFILES_E2B_RESUMER_H

#include "profiles/e2b/catalog.h"
#include "profiles/e2b/oauth.h"
#include "proxy/miss.h"
#include "proxy/target.h"

struct resumer;

struct resumer_options {
    struct dial_target api;
    const struct oauth_options *oauth; /* NULL when the API needs no token */
    struct e2b_nodes nodes;
    size_t max_calls; /* further ones wait their turn */
};

/* NULL when memory or descriptors have run out. */
struct resumer *resumer_new(const struct resumer_options *options);
/* Once no more is asked, and before the askers' loops close. Accepts NULL. */
void resumer_free(struct resumer *resumer);

/* From any worker, as a dialect's on_miss. */
void resumer_ask(struct resumer *resumer, struct miss *miss, const struct head *request,
                 const struct target *target, const struct proxy_options *options);

#endif
