#include <stdlib.h>

#include "app/platform.h"
#include "app/settings.h"
#include "profiles/profile.h"

static void *create(const struct settings *started, struct error *error)
{
    struct profile_options *options = malloc(sizeof *options);

    if (options == NULL)
        error_set(error, "out of memory");
    else
        *options = (struct profile_options){ (uint16_t)started->node_port, started->node_protocol };
    return options;
}

static struct route_format route_format(void *options)
{
    return e2b_catalog_format(options);
}

static bool adapt(struct dialect *dialect, const struct settings *settings, struct error *error)
{
    dialect->id_ends_at_hyphen = true;
    return true;
}

const struct platform e2b_platform = {
    .name = "e2b", .create = create, .destroy = free, .route_format = route_format, .adapt = adapt
};
