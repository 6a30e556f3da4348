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

/* The format borrows the options. */
struct route_format e2b_catalog_format(const struct profile_options *options);

#endif
