/* Checks one traffic token: a compact JWT that names the sandbox which it opens. No I/O, no clock,
 * and no memory of other tokens. */
#ifndef SANDGATE_PROFILES_KRUISE_JWT_H
#define SANDGATE_PROFILES_KRUISE_JWT_H

#include "profiles/kruise/jwk.h"

enum jwt_verdict {
    JWT_VALID,
    JWT_MISSING,
    JWT_MALFORMED,
    JWT_BAD_CLAIMS,
    JWT_WRONG_ISSUER,
    JWT_EARLY,
    JWT_EXPIRED,
    JWT_OTHER_SANDBOX,
    JWT_UNKNOWN_KEY,
    JWT_BAD_SIGNATURE,
    JWT_NO_KEYS, /* none have been loaded yet */
};

/* Times are in seconds, and count from 1970. */
struct jwt_demand {
    struct slice sandbox_id, sandbox_uid;
    double now, skew;
};

struct jwt_lifetime {
    double from, until;
};

/* The lifetime is that of a valid token. The signature comes last, so that only somebody who knows
 * the sandbox's UID can make us compute. */
enum jwt_verdict jwt_check(struct slice token, const struct key_set *keys,
                           const struct jwt_demand *demand, struct jwt_lifetime *lifetime);
enum jwt_verdict jwt_check_time(const struct jwt_lifetime *lifetime,
                                const struct jwt_demand *demand);

#endif
