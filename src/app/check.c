#include <stdio.h>
#include <unistd.h>

#include "app/commands.h"
#include "app/platform.h"
#include "app/routing.h"
#include "app/snapshot.h"
#include "app/sources.h"
#include "app/user.h"

enum {
    POLL_MS = 10,
    /* For connecting, on top of the time that one call may take. */
    REDIS_PATIENCE_MS = 2000,
};

static void show_settings(const struct settings *settings)
{
    SETTING_EACH (setting) {
        for (const struct assignment *at = NULL;
             (at = sources_next(&settings->assignments, setting, at)) != NULL;) {
            if (at->source != SOURCE_DEFAULT)
                printf("%s = %s  # %s\n", setting->name,
                       setting->traits & SETTING_SECRET ? "(not shown)" : at->text, at->place);
        }
    }
}

static const char *text_of(const struct settings *settings, const char *name)
{
    return sources_next(&settings->assignments, setting_named(slice_of(name)), NULL)->text;
}

static struct lookup_health wait_for_redis(struct lookup_thread *lookups, uint64_t patience_ms)
{
    for (uint64_t waited = 0;; waited += POLL_MS) {
        struct lookup_health health = lookup_thread_health(lookups);

        if ((health.reachable && health.notices != NOTICES_OFF) || waited >= patience_ms)
            return health;
        usleep(POLL_MS * 1000);
    }
}

static bool report_redis(struct lookup_health health, const struct settings *settings,
                         struct error *error)
{
    if (!health.reachable)
        return error_set(error, "Redis cannot be reached: %s",
                         health.trouble.text[0] == '\0' ? "no answer in time"
                                                        : health.trouble.text);
    if (health.notices == NOTICES_ON)
        printf("Redis sends change notices: route-max-age (%s) is in force.\n",
               text_of(settings, "route-max-age"));
    else
        printf("Redis %s change notices: route-max-age-unwatched (%s) is in force.\n",
               health.notices == NOTICES_REFUSED ? "refuses" : "has not confirmed",
               text_of(settings, "route-max-age-unwatched"));
    return true;
}

static bool check_redis(const struct settings *settings, void *platform_state, struct error *error)
{
    uint64_t patience_ms = REDIS_PATIENCE_MS + settings->routes.lookup_timeout_ms;
    struct routing routing = { 0 };
    bool ok = routing_open(&routing, settings, platform_state, error) &&
              report_redis(wait_for_redis(routing.lookups, patience_ms), settings, error);

    routing_close(&routing);
    return ok;
}

static bool check_files_and_store(const struct settings *settings, void *platform_state,
                                  struct error *error)
{
    struct snapshot *snapshot = snapshot_new(settings, platform_state, error);

    if (snapshot == NULL)
        return false;
    snapshot_free(snapshot);
    puts("The settings are valid.");
    if (settings_use_redis(settings))
        return check_redis(settings, platform_state, error);
    puts("Routes are in the embedded store, which no other replica shares.");
    return true;
}

/* It binds no port and opens no store file, so it can run beside the gateway that it checks. */
bool command_check(const struct invocation *invocation, const struct settings *settings,
                   struct error *error)
{
    void *platform_state = NULL;

    show_settings(settings);
    bool ok = (settings->user == NULL || user_exists(settings->user, error)) &&
              platform_create(settings, &platform_state, error) &&
              check_files_and_store(settings, platform_state, error);

    platform_destroy(settings->platform, platform_state);
    return ok;
}
