#include "profiles/cube/dialect.h"

#include <stdio.h>

#include "base/json_text.h"
#include "http/url.h"
#include "proxy/access.h"
#include "proxy/envd.h"
#include "proxy/wake.h"

#define TOKEN_FIELD "cube-traffic-access-token"

enum {
    REQUEST_ID_MAX = 128
};

static enum failure check_access(const struct routed_request *routed, const char **detail)
{
    const struct head *request = routed->request;

    if (route_token_digest(routed->route) == NULL)
        return FAILURE_NONE;
    struct slice token = head_has(request, FIELD_TRAFFIC_TOKEN)
                             ? head_value(request, FIELD_TRAFFIC_TOKEN)
                             : head_value_named(request, SLICE(TOKEN_FIELD));
    enum failure failure = access_check_credentials(routed, token, detail);

    if (failure == FAILURE_TOKEN_MISSING)
        *detail = "every port needs it, or " TOKEN_FIELD;
    return failure;
}

/* Our own peer, or the one that a trusted proxy has named last. */
static struct slice client_ip(const struct head *head)
{
    uint32_t at = head->count - 1;

    while (head->fields[at].id != FIELD_X_FORWARDED_FOR)
        at--;
    struct slice list = head->fields[at].value;
    const char *comma = memrchr(list.data, ',', list.size);

    return comma == NULL ? list : slice_trim(slice_skip(list, (size_t)(comma + 1 - list.data)));
}

static void edit_request(const struct routed_request *routed, struct head *head,
                         struct buffer *space)
{
    if (routed->route != NULL && route_token_digest(routed->route) != NULL)
        head_remove_named(head, SLICE(TOKEN_FIELD));
    if (head_has(head, FIELD_X_FORWARDED_FOR) && !head_has(head, FIELD_X_REAL_IP))
        head_add_known(head, FIELD_X_REAL_IP, client_ip(head));
}

/* Where the cookie's path begins; NULL without one. A browser goes by the last. */
static const char *cookie_path(struct slice cookie)
{
    const char *path = NULL;

    slice_split(&cookie, ';');
    while (cookie.size > 0) {
        struct slice attribute = slice_split(&cookie, ';');

        if (slice_equals_nocase(slice_trim(slice_split(&attribute, '=')), SLICE("Path")))
            path = slice_starts_with(slice_trim(attribute), SLICE("/")) ? slice_trim(attribute).data
                                                                        : NULL;
    }
    return path;
}

/* Where the field has a path from the sandbox's root; NULL if it has none. */
static const char *root_in(const struct field *field)
{
    if (field->id == FIELD_SET_COOKIE)
        return cookie_path(field->value);
    return slice_equals_nocase(field->name, SLICE("Location")) &&
                   slice_starts_with(field->value, SLICE("/")) &&
                   !slice_starts_with(field->value, SLICE("//"))
               ? field->value.data
               : NULL;
}

/* Keeps a client that came by /sandbox/<id>/<port>/ below that path. */
static bool edit_reply(const struct routed_request *routed, const struct head *reply,
                       struct head *edited, struct buffer *space)
{
    struct slice prefix = routed->target->prefix;
    size_t room = 0;

    for (uint32_t i = 0; prefix.size > 0 && i < reply->count; i++) {
        if (root_in(&reply->fields[i]) != NULL)
            room += prefix.size + reply->fields[i].value.size;
    }
    if (room == 0)
        return false;
    char *at = buffer_reserve(space, room);

    for (uint32_t i = 0; at != NULL && i < reply->count; i++) {
        struct field field = reply->fields[i];
        const char *root = root_in(&field), *start = at;

        if (root != NULL) {
            size_t before = (size_t)(root - field.value.data);

            at = slice_copy(slice_copy(at, slice_first(field.value, before)), prefix);
            at = slice_copy(at, slice_skip(field.value, before));
            field.value = (struct slice){ start, (size_t)(at - start) };
        }
        head_add_field(edited, field);
    }
    return true;
}

/* CubeProxy's `error` is its status's phrase in lower case. The rest is what E2B's SDKs read. */
static void write_error_body(struct failure_wording *wording, const struct failure_report *report)
{
    struct slice id = report->sandbox_id.size > 0 ? report->sandbox_id : SLICE("");
    char phrase[40];

    snprintf(
        phrase, sizeof phrase, "%.*s",
        SLICE_ARGS(status_reason(report->failure == FAILURE_NOT_FOUND ? 404 : wording->status)));
    for (char *at = phrase; *at != '\0'; at++)
        *at = ascii_lower(*at);
    json_t *port = report->failure == FAILURE_PORT_NOT_OPEN ? json_integer(report->port) : NULL;
    json_t *body = json_pack("{s:s, s:s%, s:s, s:o*, s:i, s:s, s:s#}", "error", phrase, "sandboxId",
                             id.data, id.size, "message", wording->message, "port", port, "code",
                             (int)wording->status, "reason", failure_info(report->failure)->reason,
                             "requestId", report->request_id, REQUEST_ID_SIZE);

    wording->form = FORM_OWN;
    wording->content_type = SLICE("application/json");
    buffer_append_json(&wording->body, body);
    buffer_append(&wording->body, SLICE("\n"));
    json_decref(body);
}

static void word_failure(struct failure_wording *wording, const struct failure_report *report,
                         const struct head *request)
{
    if (report->failure == FAILURE_NOT_FOUND)
        wording->grpc_status = "5";
    else if (report->failure == FAILURE_PAUSED)
        wording->retry_after = "2";
    else if (report->failure == FAILURE_RESUME_FAILED)
        wording->retry_after = "5";
    /* Cube's SDKs know a refused token only by its status. */
    if (wording->form == FORM_JSON || (wording->form == FORM_CONNECT && wording->status == 403))
        write_error_body(wording, report);
}

static void write_resume_query(const struct routed_request *routed, struct buffer *target)
{
    struct slice request_id =
        slice_first(head_value_named(routed->request, SLICE("X-Cube-Request-Id")), REQUEST_ID_MAX);

    buffer_printf(target, "sandbox_id=%.*s", SLICE_ARGS(target_id(routed->target)));
    if (request_id.size == 0)
        return;
    buffer_append(target, SLICE("&request_id="));
    url_append_escaped(target, request_id);
}

static void on_resumed(void *lifecycle, struct slice id)
{
    cube_lifecycle_note_resumed(lifecycle, id);
}

void cube_dialect_fill(struct dialect *dialect, struct cube_lifecycle *lifecycle)
{
    static const struct resume_wording resume = { write_resume_query, on_resumed };

    *dialect = (struct dialect){ .state = lifecycle,
                                 .domain_is_optional = true,
                                 .other_hosts_are_shared = true,
                                 .default_port = ENVD_PORT,
                                 .check_access = check_access,
                                 .resume = &resume,
                                 .envd_is_unmasked = true,
                                 .edit_request = edit_request,
                                 .edit_reply = edit_reply,
                                 .word_failure = word_failure };
}
