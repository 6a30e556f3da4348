#include "admin/status.h"

#include <unistd.h>

#include "admin/admin.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/json_text.h"
#include "config.h"
#include "proxy/recent_errors.h"

/* Takes the value. *whole becomes NULL once anything is lost for lack of memory. */
static void set(json_t **whole, const char *name, json_t *value)
{
    if (json_object_set_new(*whole, name, value) != 0) {
        json_decref(*whole);
        *whole = NULL;
    }
}

static void append(json_t **whole, json_t *value)
{
    if (json_array_append_new(*whole, value) != 0) {
        json_decref(*whole);
        *whole = NULL;
    }
}

/* Leaves out an empty text. */
static void set_text(json_t **whole, const char *name, struct slice text)
{
    if (text.size > 0)
        set(whole, name, printable_json(text));
}

static json_t *view_domains(const struct proxy_options *options)
{
    json_t *view = json_array();

    for (size_t i = 0; i < options->domain_count; i++)
        append(&view, printable_json(slice_of(options->domains[i])));
    return view;
}

static json_t *view_store(const struct status *status)
{
    static const char *const modes[] = {
        [NOTICES_OFF] = "off", [NOTICES_ON] = "on", [NOTICES_REFUSED] = "refused"
    };
    struct lookup_health health = lookup_thread_health(status->lookups);
    json_t *view = json_pack("{s:s,s:b,s:s}", "kind", status->uses_redis ? "redis" : "embedded",
                             "reachable", health.reachable, "notices", modes[health.notices]);

    set_text(&view, "trouble", slice_of(health.trouble.text));
    return view;
}

static json_t *view_gauges(void)
{
    static const char *const names[] = {
        "sandgate_open_streams",   "sandgate_connections",         "sandgate_connections_limit",
        "sandgate_buffered_bytes", "sandgate_route_cache_entries", "sandgate_wake_waiters",
    };
    json_t *view = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        set(&view, names[i] + strlen("sandgate_"),
            json_integer(metric_total(metric_named(names[i]), 0)));
    return view;
}

static void get_status(struct call *call)
{
    const struct status *status = call->context;
    const struct proxy_options *options = admin_proxy_options(status->admin);
    struct slice after = call_query(call, "after"),
                 unready = slice_of(admin_why_unready(status->admin));
    uint64_t after_ms = 0;

    if (after.size > 0 && !slice_to_number(after, INT64_MAX, &after_ms)) {
        call_fail(call, CALL_BAD_REQUEST, "after must be the end_ms of a sample");
        return;
    }
    json_t *view =
        json_pack("{s:s,s:b,s:b,s:o}", "version", PACKAGE_VERSION, "dev", options->dev, "read_only",
                  admin_route_table(status->admin)->read_only, "domains", view_domains(options));

    set_text(&view, "profile", slice_of(status->profile));
    set_text(&view, "owner", slice_of(call->caller->owner));
    /* The rest is about all tenants together, and may name the site's own servers. */
    if (!caller_is_limited(call->caller)) {
        set(&view, "pid", json_integer(getpid()));
        set(&view, "uptime_ms",
            json_integer((json_int_t)(clock_now() - status->traffic.started_at)));
        set_text(&view, "unready", slice_split(&unready, '\n'));
        set(&view, "store", view_store(status));
        set(&view, "gauges", view_gauges());
        set(&view, "traffic", traffic_view(&status->traffic, after_ms));
    }
    call_reply(call, 200, view);
}

static json_t *view_error(const struct recent_error *error)
{
    const struct failure_info *info = failure_info(error->failure);
    json_t *view =
        json_pack("{s:I,s:I,s:i,s:s,s:s,s:s#}", "time_ms", (json_int_t)error->unix_ms, "count",
                  (json_int_t)error->count, "code", (int)error->status, "reason", info->reason,
                  "message", info->message, "request_id", error->request_id, REQUEST_ID_SIZE);

    set_text(&view, "detail", slice_of(error->detail));
    set_text(&view, "sandbox", slice_of(error->sandbox));
    if (error->sandbox[0] != '\0')
        set(&view, "port", json_integer(error->port));
    set_text(&view, "owner", slice_of(error->owner));
    set_text(&view, "method", slice_of(error->method));
    set_text(&view, "host", slice_of(error->host));
    set_text(&view, "path", slice_of(error->path));
    return view;
}

static void get_errors(struct call *call)
{
    uint64_t limit;

    if (!call_page_limit(call, &limit))
        return;
    struct recent_error *errors = call_alloc(call, RECENT_ERRORS_MAX * sizeof *errors);
    size_t count = errors == NULL ? 0 : recent_errors_copy(errors);
    json_t *view = errors == NULL ? NULL : json_array();

    for (size_t i = 0; i < count && json_array_size(view) < limit; i++) {
        if (caller_owns(call->caller, errors[i].owner[0] == '\0' ? NULL : errors[i].owner))
            append(&view, view_error(&errors[i]));
    }
    call_reply(call, 200, json_pack("{s:o}", "errors", view));
}

const struct admin_endpoint status_endpoints[] = {
    { "GET", "/v1/status", get_status, ENDPOINT_FOR_OWNERS, "after" },
    { "GET", "/v1/errors", get_errors, ENDPOINT_FOR_OWNERS, "limit" },
    { 0 },
};
