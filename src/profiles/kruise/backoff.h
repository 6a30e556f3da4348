/* Pauses between failed calls, which double. Each is cut by up to half, so that replicas which lost
 * a server together do not return together. */
#ifndef SANDGATE_PROFILES_KRUISE_BACKOFF_H
#define SANDGATE_PROFILES_KRUISE_BACKOFF_H

#include "base/clock.h"
#include "base/hash.h"

/* Set *ceiling_ms to 0 at first, and after a success. */
static inline uint64_t backoff_next(uint64_t *ceiling_ms, uint64_t least_ms, uint64_t most_ms)
{
    uint64_t now = clock_now_us();

    *ceiling_ms = size_min(size_max(2 * *ceiling_ms, least_ms), most_ms);
    return *ceiling_ms -
           hash_bytes((struct slice){ (const char *)&now, sizeof now }) % (*ceiling_ms / 2);
}

#endif
