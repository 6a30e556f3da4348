#include "app/platform.h"

#include "app/settings.h"
#include "base/invariant.h"

const struct platform native_platform = { .name = "native", .owns_table = true };

static const struct platform *const platforms[] = { &native_platform, &dev_platform, &e2b_platform,
                                                    &cube_platform, &kruise_platform };

const struct platform *platform_at(size_t index)
{
    return index < COUNT_OF(platforms) ? platforms[index] : NULL;
}

const struct platform *platform_named(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(platforms); i++) {
        if (platforms[i] != &dev_platform &&
            slice_equals_nocase(name, slice_of(platforms[i]->name)))
            return platforms[i];
    }
    return NULL;
}

bool platform_create(const struct settings *started, void **state, struct error *error)
{
    return started->platform->create == NULL ||
           (*state = started->platform->create(started, error)) != NULL;
}

void platform_destroy(const struct platform *platform, void *state)
{
    if (state != NULL)
        platform->destroy(state);
}
