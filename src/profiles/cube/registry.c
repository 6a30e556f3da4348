#include "profiles/cube/registry.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

#define REGISTRY_KEY "cube:v1:shared:cube_proxy:registry"
#define HEARTBEAT_KEY "cube:v1:shared:cube_proxy:heartbeat"

enum {
    RETRY_MS = 1000
};

static void end_beat(struct cube_registry *registry, const char *trouble)
{
    if (registry->row == NULL)
        return;
    if (trouble == NULL)
        registry->pushed_at = registry->beat_at;
    else
        log_warning_rarely("cannot announce this replica in Redis: %s", trouble);
    timer_start(&registry->beat, trouble == NULL ? registry->options.interval_ms : RETRY_MS);
}

static void write_entry(struct cube_registry *registry, enum store_action action, struct slice key,
                        struct slice value, store_done_fn *done)
{
    struct store_change change = { action, key, slice_of(registry->options.proxy_id), value };

    if (!store_write(registry->store,
                     &(struct store_write){ .changes = &change, .change_count = 1 }, done,
                     registry))
        end_beat(registry, "out of memory, or stopping");
}

static void on_heartbeat_written(void *owner, const struct store_reply *reply)
{
    end_beat(owner, reply->result == STORE_OK ? NULL : reply->detail);
}

static void on_row_written(void *owner, const struct store_reply *reply)
{
    struct cube_registry *registry = owner;
    char digits[DECIMAL_SIZE];

    if (reply->result != STORE_OK) {
        end_beat(registry, reply->detail);
        return;
    }
    registry->beat_at = clock_unix_ms();
    write_entry(registry, STORE_SET_SCORE, SLICE(HEARTBEAT_KEY),
                slice_from_number(digits, registry->beat_at), on_heartbeat_written);
}

/* The row goes with every heartbeat, since the manager removes it after a silence. */
static void on_beat(struct timer *timer)
{
    struct cube_registry *registry = CONTAINER_OF(timer, struct cube_registry, beat);

    write_entry(registry, STORE_SET_FIELD, SLICE(REGISTRY_KEY), slice_of(registry->row),
                on_row_written);
}

bool cube_registry_start(struct cube_registry *registry, struct store *store,
                         const struct cube_registry_options *options, struct error *error)
{
    json_t *row = json_pack("{s:s, s:s, s:s*, s:s*, s:I, s:s*}", "proxy_id", options->proxy_id,
                            "admin_url", options->admin_url, "resume_url", options->resume_url,
                            "node_ip", options->node_ip, "started_at", (json_int_t)clock_unix_ms(),
                            "version", options->version);

    *registry = (struct cube_registry){ *options, store, json_dumps(row, JSON_COMPACT),
                                        .beat.fire = on_beat };
    json_decref(row);
    if (registry->row == NULL)
        return error_set(error, "cannot make the registry entry: its ID and URLs must be UTF-8");
    timer_start(&registry->beat, 0);
    return true;
}

void cube_registry_stop(struct cube_registry *registry)
{
    timer_stop(&registry->beat);
    free(registry->row);
    registry->row = NULL;
}
