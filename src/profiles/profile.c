#include "profiles/profile.h"

#include "base/invariant.h"

static struct route_format native_format(const struct profile_options *options)
{
    return native_route_format;
}

const struct profile native_profile = { .name = "native",
                                        .owns_table = true,
                                        .route_format = native_format };

const struct profile *profile_named(struct slice name)
{
    static const struct profile *const profiles[] = { &native_profile, &e2b_profile };

    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        if (slice_equals_nocase(name, slice_of(profiles[i]->name)))
            return profiles[i];
    }
    return NULL;
}
