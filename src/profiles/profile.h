/* A profile is all that differs between platforms, in the forms that the lower layers declare. */
#ifndef SANDGATE_PROFILES_PROFILE_H
#define SANDGATE_PROFILES_PROFILE_H

#include "proxy/options.h"
#include "routes/format.h"

/* What the operator supplies because a platform's records leave it out. */
struct profile_options {
    uint16_t node_port;
    enum route_protocol node_protocol;
};

struct profile {
    const char *name;
    struct target_grammar grammar;
    bool owns_table; /* the admin API may write routes, since no platform does */
    /* The format borrows the options. */
    struct route_format (*route_format)(const struct profile_options *options);
};

extern const struct profile native_profile, e2b_profile;

/* In any letter case. NULL when there is none. */
const struct profile *profile_named(struct slice name);

#endif
