#include "admin/admin.h"

#include <stdlib.h>

struct admin {
    struct lookup_thread *lookups;
    bool draining;
};

static void answer(struct stream *stream, const struct head *request, unsigned status,
                   const char *text)
{
    struct slice body = slice_of(text);
    struct head reply = { .status = status,
                          .reason = status_reason(status),
                          .content_length = (int64_t)body.size };
    bool head_only = slice_equals(request->method, SLICE("HEAD"));

    head_add_known(&reply, FIELD_CONTENT_TYPE, SLICE("text/plain; charset=utf-8"));
    head_add(&reply, SLICE("Cache-Control"), SLICE("no-store"));
    stream_send_head(stream, &reply, head_only);
    if (!head_only)
        stream_send_data(stream, (struct piece){ body }, true);
    stream_close(stream);
    head_release(&reply);
}

/* An outage of the store leaves us ready, or the load balancer would drop every replica at once. */
static const char *why_unready(struct admin *admin)
{
    if (admin->draining)
        return "draining\n";
    return lookup_thread_health(admin->lookups).ever_reached
               ? NULL
               : "the store has not been reached yet\n";
}

static void on_request(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, bool end)
{
    struct slice target = head->target, path = slice_split(&target, '?');

    if (slice_equals(path, SLICE("/healthz"))) {
        answer(stream, head, 200, "alive\n");
    } else if (slice_equals(path, SLICE("/readyz"))) {
        const char *why = why_unready(owner);

        answer(stream, head, why == NULL ? 200 : 503, why == NULL ? "ready\n" : why);
    } else {
        answer(stream, head, 404, "this port serves /healthz and /readyz\n");
    }
}

static void on_refusal(void *owner, struct stream *stream, const struct http_peer *peer,
                       const struct head *head, unsigned status, const char *why)
{
    answer(stream, head, status, why);
}

const struct http_service admin_service = { on_request, on_refusal };

struct admin *admin_new(struct lookup_thread *lookups)
{
    struct admin *admin = malloc(sizeof *admin);

    if (admin != NULL)
        *admin = (struct admin){ .lookups = lookups };
    return admin;
}

void admin_free(struct admin *admin)
{
    free(admin);
}

void admin_announce_drain(struct admin *admin)
{
    admin->draining = true;
}
