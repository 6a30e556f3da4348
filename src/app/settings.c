#include "app/settings.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/platform.h"
#include "app/presets.h"
#include "app/sources.h"
#include "base/invariant.h"
#include "base/log.h"

static void *field_of(struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->offset;
}

static uint64_t parse_bound(const struct setting *setting, const char *bound)
{
    char text[DECIMAL_SIZE + 4];
    struct error ignored;
    uint64_t value;

    snprintf(text, sizeof text, "%s", bound);
    INVARIANT(setting->type->parse(text, &value, &ignored));
    return value;
}

static bool check_range(const struct setting *setting, const uint64_t *value, struct error *error)
{
    return setting->least == NULL ||
           (*value >= parse_bound(setting, setting->least) &&
            *value <= parse_bound(setting, setting->most)) ||
           error_set(error, "it must be from %s to %s", setting->least, setting->most);
}

static bool parse_assignment(struct assignment *assignment, void *value, struct error *error)
{
    const struct setting *setting = assignment->setting;

    assignment->value = value;
    if (setting->type->parse(assignment->scratch, value, error) &&
        check_range(setting, value, error))
        return true;
    /* A URL may have been given with a password, or with a token in its query. Long text
     * would crowd out the cause. */
    if (setting->traits & SETTING_SECRET || strpbrk(assignment->text, "@?") != NULL ||
        strlen(assignment->text) > 100)
        return error_set(error, "%s: %s is not valid: %s", assignment->place, setting->name,
                         error->text);
    return error_set(error, "%s: %s cannot be \"%s\": %s", assignment->place, setting->name,
                     assignment->text, error->text);
}

static bool parse_setting(struct settings *settings, const struct setting *setting,
                          struct error *error)
{
    struct assignment *first = sources_next(&settings->assignments, setting, NULL), *at;
    size_t count = 0;

    if (first == NULL)
        return true;
    if (setting->traits & (settings->dev ? SETTING_SERVE_ONLY : SETTING_DEV_ONLY) &&
        first->source != SOURCE_DEFAULT)
        return error_set(error, "%s: %s is only for `sandgate %s`", first->place, setting->name,
                         settings->dev ? "serve" : "dev");
    if (!(setting->traits & SETTING_LIST))
        return parse_assignment(first, field_of(settings, setting), error);

    struct values *list = field_of(settings, setting);

    for (at = first; at != NULL; at = sources_next(&settings->assignments, setting, at))
        count++;
    list->items = calloc(count, setting->type->size);
    if (list->items == NULL)
        return error_set(error, "out of memory");
    for (at = first; at != NULL; at = sources_next(&settings->assignments, setting, at)) {
        if (!parse_assignment(at, (char *)list->items + list->count++ * setting->type->size, error))
            return false;
    }
    return true;
}

/* NULL unless the user has set it. */
static const char *place_of(const struct settings *settings, const char *name)
{
    const struct assignment *first =
        sources_next(&settings->assignments, setting_named(slice_of(name)), NULL);

    return first == NULL || first->source == SOURCE_DEFAULT ? NULL : first->place;
}

static bool add_default(struct settings *settings, const struct setting *setting,
                        struct error *error)
{
    const char *text =
        settings->dev && setting->dev_fallback != NULL ? setting->dev_fallback : setting->fallback;

    if (setting->offset == offsetof(struct settings, listen) && place_of(settings, "listen-tls"))
        return true;
    return text == NULL || sources_assign(&settings->assignments, setting, slice_of(text),
                                          SOURCE_DEFAULT, "default", error);
}

static bool overlap(const struct endpoint *a, const struct endpoint *b)
{
    for (size_t i = 0; i < a->count; i++) {
        for (size_t j = 0; j < b->count; j++) {
            if (a->addresses[i].port == b->addresses[j].port &&
                address_same_ip(&a->addresses[i], &b->addresses[j]))
                return true;
        }
    }
    return false;
}

const struct endpoint *settings_endpoint_at(const struct link *link)
{
    const struct assignment *assignment = CONTAINER_OF(link, struct assignment, link);
    const struct value_type *type = assignment->setting->type;
    const struct endpoint *endpoint = assignment->value;

    return (type == &value_listener || type == &value_admin_listener) && endpoint->count > 0
               ? endpoint
               : NULL;
}

static bool check_listeners(const struct settings *settings, struct error *error)
{
    LIST_EACH (link, &settings->assignments) {
        const struct assignment *assignment = CONTAINER_OF(link, struct assignment, link);
        const struct endpoint *endpoint = settings_endpoint_at(link);

        if (endpoint == NULL)
            continue;
        if (settings->dev && !address_is_loopback(&endpoint->addresses[0]))
            return error_set(error,
                             "%s: `sandgate dev` listens only on loopback, since it reaches "
                             "every port of this machine; use `sandgate serve`",
                             assignment->place);
        LIST_EACH (other, &settings->assignments) {
            if (other != link && settings_endpoint_at(other) != NULL &&
                overlap(endpoint, settings_endpoint_at(other)))
                return error_set(error, "%s: %s is also the address of %s", assignment->place,
                                 assignment->text,
                                 CONTAINER_OF(other, struct assignment, link)->setting->name);
        }
    }
    return true;
}

static bool check_platform(const struct settings *settings, struct error *error)
{
    SETTING_EACH (setting) {
        const struct platform *owner = setting_platform(setting);
        const char *place = place_of(settings, setting->name);

        if (place != NULL && owner != NULL && owner != settings->platform)
            return error_set(error, "%s: %s is only for `%s %s`", place, setting->name,
                             owner == &dev_platform ? "sandgate" : "--profile", owner->name);
    }
    return true;
}

static bool check_companions(const struct settings *settings, struct error *error)
{
    SETTING_EACH (setting) {
        const char *place = place_of(settings, setting->name);

        /* `dev` makes a certificate of its own. */
        if (settings->dev && setting->offset == offsetof(struct settings, listen_tls))
            continue;
        if (place != NULL && setting->needs != NULL && place_of(settings, setting->needs) == NULL)
            return error_set(error, "%s: %s needs %s as well", place, setting->name,
                             setting->needs);
    }
    if (settings->tls_cert.count != settings->tls_key.count)
        return error_set(
            error, "%s: each tls-cert needs its own tls-key, but there are %zu and %zu",
            place_of(settings, "tls-key"), settings->tls_cert.count, settings->tls_key.count);
    return true;
}

static bool check_store(const struct settings *settings, struct error *error)
{
    static const char *const for_tls[] = { "redis-ca", "redis-ca-base64", "redis-cert",
                                           "redis-server-name" };

    for (size_t i = 0; i < COUNT_OF(for_tls); i++) {
        if (place_of(settings, for_tls[i]) != NULL && !settings->redis.tls)
            return error_set(error, "%s: %s needs a redis URL that begins with rediss",
                             place_of(settings, for_tls[i]), for_tls[i]);
    }
    if (settings->redis_ca != NULL && settings->redis_ca_base64 != NULL)
        return error_set(error, "%s: redis-ca is set too, at %s",
                         place_of(settings, "redis-ca-base64"), place_of(settings, "redis-ca"));
    return settings->store_file == NULL || !settings_use_redis(settings) ||
           error_set(error, "%s: store-file is for the embedded store, but redis is set",
                     place_of(settings, "store-file"));
}

/* A profile that does not exist is reported when it is parsed. */
static bool add_presets(struct settings *settings, char *const *environment, struct error *error)
{
    struct presets presets = { &settings->assignments, environment };
    const struct platform *platform =
        settings->dev ? &dev_platform
                      : platform_named(slice_of(presets_given(&presets, "profile")));

    return platform == NULL || platform->preset == NULL || platform->preset(&presets, error);
}

static bool gather(struct settings *settings, const struct invocation *invocation,
                   struct error *error)
{
    if (!sources_gather(&settings->assignments, invocation->flags, invocation->environment,
                        error) ||
        !add_presets(settings, invocation->environment, error))
        return false;
    SETTING_EACH (setting) {
        if (!add_default(settings, setting, error))
            return false;
    }
    return true;
}

static bool parse_all(struct settings *settings, struct error *error)
{
    SETTING_EACH (setting) {
        if (!parse_setting(settings, setting, error))
            return false;
    }
    if (settings->dev)
        settings->platform = &dev_platform;
    return check_platform(settings, error) && check_companions(settings, error) &&
           check_store(settings, error) && check_listeners(settings, error);
}

static struct settings *settings_new(bool dev, struct error *error)
{
    struct settings *settings = calloc(1, sizeof *settings);

    if (settings == NULL)
        error_set(error, "out of memory");
    else
        settings->dev = dev;
    return settings;
}

struct settings *settings_load(const struct invocation *invocation, struct error *error)
{
    struct settings *settings = settings_new(invocation->dev, error);

    if (settings != NULL && gather(settings, invocation, error) && parse_all(settings, error))
        return settings;
    settings_free(settings);
    return NULL;
}

static bool agree(const struct settings *a, const struct settings *b, const struct setting *setting)
{
    const struct assignment *in_a = NULL, *in_b = NULL;

    do {
        in_a = sources_next(&a->assignments, setting, in_a);
        in_b = sources_next(&b->assignments, setting, in_b);
    } while (in_a != NULL && in_b != NULL && strcmp(in_a->text, in_b->text) == 0);
    return in_a == NULL && in_b == NULL;
}

static bool merge(struct settings *merged, const struct settings *running,
                  const struct settings *fresh, struct error *error)
{
    SETTING_EACH (setting) {
        const struct settings *from = setting->traits & SETTING_FIXED ? running : fresh;

        if (!agree(from, fresh, setting))
            log_warning("%s has changed, but that needs a restart or an upgrade", setting->name);
        if (!sources_copy(&merged->assignments, &from->assignments, setting, error))
            return false;
    }
    return true;
}

struct settings *settings_reload(const struct settings *running,
                                 const struct invocation *invocation, struct error *error)
{
    struct settings *fresh = settings_load(invocation, error);
    struct settings *merged = fresh == NULL ? NULL : settings_new(running->dev, error);
    bool ok = merged != NULL && merge(merged, running, fresh, error) && parse_all(merged, error);

    settings_free(fresh);
    if (ok)
        return merged;
    settings_free(merged);
    return NULL;
}

void settings_free(struct settings *settings)
{
    if (settings == NULL)
        return;
    SETTING_EACH (setting) {
        if (setting->traits & SETTING_LIST)
            free(((struct values *)field_of(settings, setting))->items);
    }
    sources_free(&settings->assignments);
    free(settings);
}
