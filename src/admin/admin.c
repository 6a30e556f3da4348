#include "admin/admin.h"

#include <stdlib.h>

#include "admin/explain.h"
#include "admin/metrics.h"
#include "admin/request.h"
#include "admin/routes.h"
#include "admin/status.h"
#include "admin/status_page.h"
#include "proxy/failure.h"

enum {
    /* For the bodies and replies of all calls together. */
    BUFFER_BUDGET = 256 * 1024 * 1024,
};

struct admin {
    struct lookup_thread *lookups;
    struct route_table routes;
    struct callers *callers;
    const struct proxy_options *proxy;
    struct link mounts;
    struct calls calls;
    struct annex annex;
    struct mount annex_mount;
    struct link annex_mounts;
    struct readiness readiness;
    struct status status;
    bool draining;
};

static void reply_plainly(struct call *call, unsigned status, const char *text)
{
    call_reply_text(call, status, "text/plain; charset=utf-8", slice_of(text));
}

static void get_health(struct call *call)
{
    reply_plainly(call, 200, "alive\n");
}

/* An outage of the store leaves us ready, or the load balancer would drop every replica at once. */
const char *admin_why_unready(const struct admin *admin)
{
    if (admin->draining)
        return "draining\n";
    if (!lookup_thread_health(admin->lookups).ever_reached)
        return "the store has not been reached yet\n";
    return admin->readiness.why_not == NULL ? NULL
                                            : admin->readiness.why_not(admin->readiness.owner);
}

static void get_readiness(struct call *call)
{
    const char *why_not = admin_why_unready(call->context);

    reply_plainly(call, why_not == NULL ? 200 : 503, why_not == NULL ? "ready\n" : why_not);
}

static const struct admin_endpoint probe_endpoints[] = {
    { "GET", "/healthz", get_health, ENDPOINT_PUBLIC },
    { "GET", "/readyz", get_readiness, ENDPOINT_PUBLIC },
    { 0 },
};

static void serve(struct admin *admin, struct stream *stream, const struct head *head, bool end,
                  struct callers *callers)
{
    struct call_state *state = call_open(&admin->calls, stream, head);

    if (state != NULL)
        request_dispatch(state, head, end, &admin->mounts, callers);
}

static void on_request(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, bool end)
{
    serve(owner, stream, head, end, ((struct admin *)owner)->callers);
}

static void on_probe(void *owner, struct stream *stream, const struct http_peer *peer,
                     const struct head *head, bool end)
{
    serve(owner, stream, head, end, NULL);
}

static void on_annex_request(void *owner, struct stream *stream, const struct http_peer *peer,
                             const struct head *head, bool end)
{
    struct admin *admin = owner;
    const struct annex *annex = &admin->annex;
    struct call_state *state = call_open(&admin->calls, stream, head);

    if (state == NULL)
        return;
    state->annex = annex;
    state->call.context = annex->context;
    if (annex->admits == NULL || annex->admits(&state->call, head, peer))
        request_dispatch(state, head, end, &admin->annex_mounts, NULL);
}

static void on_refusal(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, unsigned status, const char *why)
{
    struct call_state *state = call_open(&((struct admin *)owner)->calls, stream, head);

    if (state != NULL)
        call_refuse(&state->call, status, failure_info(failure_of_refusal(status))->reason,
                    slice_of(why));
}

const struct http_service admin_service = { on_request, on_refusal };
const struct http_service probe_service = { on_probe, on_refusal };
const struct http_service annex_service = { on_annex_request, on_refusal };

void admin_add_annex(struct admin *admin, const struct annex *annex)
{
    admin->annex = *annex;
    admin->annex_mount = (struct mount){ .table = annex->endpoints, .context = annex->context };
    list_append(&admin->annex_mounts, &admin->annex_mount.link);
}

bool admin_mount(struct admin *admin, const struct admin_endpoint *table, void *context)
{
    struct mount *mount = malloc(sizeof *mount);

    if (mount == NULL)
        return false;
    *mount = (struct mount){ .table = table, .context = context };
    list_append(&admin->mounts, &mount->link);
    return true;
}

struct admin *admin_new(const struct admin_options *options, struct error *error)
{
    struct admin *admin = calloc(1, sizeof *admin);

    if (admin == NULL || !admin_mount(admin, probe_endpoints, admin) ||
        !admin_mount(admin, metrics_endpoints, NULL) ||
        !admin_mount(admin, route_endpoints, &admin->routes) ||
        !admin_mount(admin, explain_endpoints, admin) ||
        !admin_mount(admin, status_endpoints, &admin->status) ||
        !admin_mount(admin, status_page_endpoints, NULL)) {
        error_set(error, "out of memory");
        admin_free(admin);
        return NULL;
    }
    buffer_set_budget(BUFFER_BUDGET);
    admin->lookups = options->lookups;
    admin->readiness = options->readiness;
    admin->status =
        (struct status){ admin, options->lookups, options->profile, options->store->redis != NULL };
    traffic_start(&admin->status.traffic);
    admin->routes = (struct route_table){ store_open(options->store, NULL, error), options->format,
                                          options->store->max_value_size, !options->owns_table };
    if (admin->routes.store == NULL) {
        admin_free(admin);
        return NULL;
    }
    return admin;
}

void admin_free(struct admin *admin)
{
    if (admin == NULL)
        return;
    traffic_stop(&admin->status.traffic);
    store_close(admin->routes.store);
    LIST_EACH (link, &admin->calls.list) {
        struct call *call = &CONTAINER_OF(link, struct call_state, link)->call;

        if (call->on_shutdown != NULL)
            call->on_shutdown(call);
        else
            call_fail_memory(call);
    }
    LIST_EACH (link, &admin->mounts)
        free(CONTAINER_OF(link, struct mount, link));
    free(admin);
}

void admin_configure(struct admin *admin, struct callers *callers,
                     const struct proxy_options *proxy)
{
    admin->callers = callers;
    admin->proxy = proxy;
    admin->calls.id_extras = proxy->dialect->id_extras;
}

void admin_announce_drain(struct admin *admin)
{
    admin->draining = true;
}

struct route_table *admin_route_table(struct admin *admin)
{
    return &admin->routes;
}

const struct proxy_options *admin_proxy_options(const struct admin *admin)
{
    return admin->proxy;
}
