#include <stdlib.h>

#include "app/platform.h"
#include "app/platforms/cube_presets.h"
#include "app/settings.h"
#include "base/invariant.h"
#include "profiles/cube/dialect.h"

struct cube {
    const struct cube_settings *settings;
    struct cube_lifecycle lifecycle;
    struct cube_records records;
};

static bool parse_ip(char *text, void *value, struct error *error)
{
    return address_parse_ip(slice_of(text), value) || error_set(error, "expected an IP address");
}

static const struct value_type value_ip = { "IP", sizeof(struct address), parse_ip };

/* clang-format off */
static const struct setting rows[] = {
    { "cube-global-conf", &value_file, FIELD(cube.global_conf),
      "Take Redis, the node's IP, the lifecycle manager and its token from this `global.conf`, and "
      "not from the one at CubeProxy's own path.",
      .heading = "The cube profile" },
    { "cube-host-ip", &value_ip, FIELD(cube.records.host_ip),
      "Dial sandboxes with this `HostIP` at their own address. Without it, those with any address "
      "that this machine has at the start.",
      .traits = SETTING_FIXED },
    { "cube-unexposed-ports", &value_boolean, FIELD(cube.records.unexposed_ports),
      "Reach those sandboxes at every port, even one that they do not expose.",
      "false", .traits = SETTING_FIXED },
    { "cube-admin-token", &value_header_secret, FIELD(cube.admin_token),
      "What `platform-listen` expects in `X-Cube-Admin-Token`. Without it, only loopback and "
      "`cube-host-ip` may call.",
      .traits = SETTING_FIXED | SETTING_SECRET },
    { "cube-proxy-id", &value_name, FIELD(cube.registry.proxy_id),
      "Announce this replica in Redis under this name.",
      .traits = SETTING_FIXED, .needs = "cube-admin-url" },
    { "cube-admin-url", &value_name, FIELD(cube.registry.admin_url),
      "The URL at which the announcement says that `platform-listen` is reached.",
      .traits = SETTING_FIXED, .needs = "cube-proxy-id" },
    { "cube-resume-url", &value_name, FIELD(cube.registry.resume_url),
      "The announcement's `resume_url`.",
      .traits = SETTING_FIXED, .needs = "cube-proxy-id" },
    { "cube-node-ip", &value_name, FIELD(cube.registry.node_ip),
      "Its `node_ip`.",
      .traits = SETTING_FIXED, .needs = "cube-proxy-id" },
    { "cube-version", &value_name, FIELD(cube.registry.version),
      "Its `version`.",
      .traits = SETTING_FIXED, .needs = "cube-proxy-id" },
    { "cube-heartbeat-interval", &value_duration, FIELD(cube.registry.interval_ms),
      "How often it is repeated.",
      "5s", RANGE("10ms", "1h"), .traits = SETTING_FIXED, .needs = "cube-proxy-id" },
};
/* clang-format on */

static void *create(const struct settings *started, struct error *error)
{
    struct cube *cube = NULL;

    if (!settings_use_redis(started))
        error_set(error, "profile cube needs CubeSandbox's Redis: set redis or cube-global-conf");
    else if (started->activity_interval_ms != 0)
        error_set(error, "activity-interval cannot be used with profile cube, whose lifecycle "
                         "manager collects the activity");
    else if ((cube = malloc(sizeof *cube)) == NULL)
        error_set(error, "out of memory");
    else
        *cube = (struct cube){ &started->cube,
                               { started->cube.admin_token, started->cube.records.host_ip } };
    if (cube != NULL && cube_records_open(&cube->records, &started->cube.records, error))
        return cube;
    free(cube);
    return NULL;
}

static void destroy(void *state)
{
    cube_records_close(&((struct cube *)state)->records);
    free(state);
}

static struct route_format route_format(void *state)
{
    return cube_route_format(&((struct cube *)state)->records);
}

static bool adapt(struct dialect *dialect, const struct settings *settings, struct error *error)
{
    cube_dialect_fill(dialect, &((struct cube *)dialect->state)->lifecycle);
    return true;
}

static bool start(void *state, struct platform_parts *parts, struct error *error)
{
    struct cube_lifecycle *lifecycle = &((struct cube *)state)->lifecycle;
    const struct cube_registry_options *registry = &((struct cube *)state)->settings->registry;

    parts->annex = cube_lifecycle_annex(lifecycle);
    return cube_lifecycle_start(lifecycle, parts->store, parts->lookups, error) &&
           (registry->proxy_id == NULL ||
            cube_registry_start(&lifecycle->registry, lifecycle->store, registry, error));
}

/* A drain goes on announcing, so that the manager still sees its streams. */
static void hand_over(void *state)
{
    cube_registry_stop(&((struct cube *)state)->lifecycle.registry);
}

static void stop(void *state)
{
    cube_lifecycle_stop(&((struct cube *)state)->lifecycle);
}

const struct platform cube_platform = { .name = "cube",
                                        .settings = { rows, COUNT_OF(rows) },
                                        .preset = cube_preset,
                                        .create = create,
                                        .destroy = destroy,
                                        .route_format = route_format,
                                        .adapt = adapt,
                                        .start = start,
                                        .hand_over = hand_over,
                                        .stop = stop };
