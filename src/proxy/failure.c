#include "proxy/failure.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/invariant.h"
#include "base/json_text.h"
#include "proxy/dialect.h"
#include "proxy/failure_page.h"
#include "proxy/request_kind.h"

enum {
    CONNECT_END_STREAM = 2,
    CONNECT_PREFIX_SIZE = 5
};

struct rpc_code {
    unsigned status;
    const char *number, *name;
};

struct reply {
    struct head head;
    struct failure_wording wording;
    const struct failure_report *report;
};

const struct failure_info *failure_info(enum failure failure)
{
#define AS_FAILURE_INFO(id, ...) [FAILURE_##id] = { __VA_ARGS__ },
    static const struct failure_info infos[] = { FAILURES(AS_FAILURE_INFO) };

    return &infos[failure];
}

enum failure failure_of_refusal(unsigned status)
{
    if (status == 503)
        return FAILURE_OVERLOADED;
    for (int failure = FAILURE_NONE + 1; failure < FAILURE_COUNT; failure++) {
        if (failure_info((enum failure)failure)->status == status)
            return (enum failure)failure;
    }
    return FAILURE_BAD_REQUEST;
}

static const struct rpc_code *rpc_code_of(unsigned status)
{
    static const struct rpc_code codes[] = {
        { 401, "16", "unauthenticated" },  { 409, "10", "aborted" },
        { 403, "7", "permission_denied" }, { 404, "12", "unimplemented" },
        { 408, "4", "deadline_exceeded" }, { 429, "8", "resource_exhausted" },
        { 501, "12", "unimplemented" },    { 502, "14", "unavailable" },
        { 503, "14", "unavailable" },      { 504, "4", "deadline_exceeded" },
        { 508, "13", "internal" },
    };
    static const struct rpc_code otherwise = { 400, "3", "invalid_argument" };

    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].status == status)
            return &codes[i];
    }
    return &otherwise;
}

/* Takes json. */
static void append_json(struct buffer *body, json_t *json)
{
    buffer_append_json(body, json);
    json_decref(json);
}

static void make_json(struct reply *reply)
{
    const struct failure_report *report = reply->report;
    struct slice id = report->sandbox_id.size > 0 ? report->sandbox_id : SLICE("");
    json_t *port = report->failure == FAILURE_PORT_NOT_OPEN ? json_integer(report->port) : NULL;

    head_add_known(&reply->head, FIELD_CONTENT_TYPE, SLICE("application/json; charset=utf-8"));
    append_json(&reply->wording.body, json_pack("{s:s%, s:s, s:o*, s:i, s:s, s:s#}", "sandboxId",
                                                id.data, id.size, "message", reply->wording.message,
                                                "port", port, "code", (int)reply->wording.status,
                                                "reason", failure_info(report->failure)->reason,
                                                "requestId", report->request_id, REQUEST_ID_SIZE));
}

static void make_grpc_status(struct reply *reply, const struct head *request)
{
    const char *status = reply->wording.grpc_status;

    /* A dialect's message may quote its platform. */
    for (char *at = reply->wording.message; *at != '\0'; at++) {
        if (*at < ' ' || *at > '~' || *at == '%')
            *at = '?';
    }
    reply->head.status = 200;
    head_add_known(&reply->head, FIELD_CONTENT_TYPE, head_value(request, FIELD_CONTENT_TYPE));
    head_add(&reply->head, SLICE("grpc-status"),
             slice_of(status != NULL ? status : rpc_code_of(reply->wording.status)->number));
    head_add(&reply->head, SLICE("grpc-message"), slice_of(reply->wording.message));
}

static void make_connect_end(struct reply *reply, const struct head *request)
{
    char prefix[CONNECT_PREFIX_SIZE] = { CONNECT_END_STREAM };
    struct buffer json = { 0 };

    reply->head.status = 200;
    head_add_known(&reply->head, FIELD_CONTENT_TYPE, head_value(request, FIELD_CONTENT_TYPE));
    append_json(&json, json_pack("{s:{s:s, s:s}}", "error", "code",
                                 rpc_code_of(reply->wording.status)->name, "message",
                                 reply->wording.message));

    uint32_t size = htonl((uint32_t)buffer_size(&json));

    memcpy(prefix + 1, &size, sizeof size);
    buffer_append(&reply->wording.body, (struct slice){ prefix, sizeof prefix });
    buffer_append(&reply->wording.body, buffer_view(&json));
    reply->wording.body.failed |= json.failed;
    buffer_clear(&json);
}

static void echo(struct reply *reply, struct slice name, const struct head *request,
                 struct slice request_name)
{
    struct slice value = head_value_named(request, request_name);

    if (value.size > 0)
        head_add(&reply->head, name, value);
}

/* A browser sends the request itself, and so sees our error, only if its preflight passes. */
static void make_preflight_answer(struct reply *reply, const struct head *request)
{
    reply->head.status = 204;
    echo(reply, SLICE("Access-Control-Allow-Methods"), request,
         SLICE("Access-Control-Request-Method"));
    echo(reply, SLICE("Access-Control-Allow-Headers"), request,
         SLICE("Access-Control-Request-Headers"));
    head_add(&reply->head, SLICE("Access-Control-Max-Age"), SLICE("0"));
}

static void add_common_fields(struct head *head, const struct head *request,
                              const char *retry_after)
{
    struct slice origin = head_value(request, FIELD_ORIGIN);

    head_add(head, SLICE("Cache-Control"), SLICE("no-store"));
    head_add(head, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    head_add(head, SLICE("Access-Control-Allow-Origin"), origin.size > 0 ? origin : SLICE("*"));
    if (origin.size > 0)
        head_add(head, SLICE("Access-Control-Allow-Credentials"), SLICE("true"));
    head_add(head, SLICE("Access-Control-Expose-Headers"),
             SLICE("Proxy-Status, Retry-After, X-Request-Id, grpc-status, grpc-message"));
    if (head->status == 503 || head->status == 429)
        head_add(head, SLICE("Retry-After"), slice_of(retry_after));
}

static enum failure_form form_for(const struct head *request, enum failure failure)
{
    if (request_is_preflight(request) && failure != FAILURE_CROSS_SITE)
        return FORM_PREFLIGHT;
    if (request_is_grpc(request) || request_is_grpc_web(request))
        return FORM_GRPC;
    /* Only the status 502 itself tells E2B's SDKs that a sandbox is gone. */
    if (request_is_connect_stream(request) && failure_info(failure)->status != 502)
        return FORM_CONNECT;
    return request_is_navigation(request) ? FORM_PAGE : FORM_JSON;
}

static void make_reply(struct reply *reply, const struct head *request)
{
    switch (reply->wording.form) {
    case FORM_PREFLIGHT:
        make_preflight_answer(reply, request);
        break;
    case FORM_GRPC:
        make_grpc_status(reply, request);
        break;
    case FORM_CONNECT:
        make_connect_end(reply, request);
        break;
    case FORM_PAGE:
        failure_page_write(&reply->head, &reply->wording, request, reply->report);
        break;
    case FORM_JSON:
        make_json(reply);
        break;
    case FORM_OWN:
        head_add_known(&reply->head, FIELD_CONTENT_TYPE, reply->wording.content_type);
        break;
    }
}

unsigned failure_send(struct stream *client, const struct head *request,
                      const struct failure_report *report, const struct dialect *dialect)
{
    const struct failure_info *info = failure_info(report->failure);
    struct reply reply = { HEAD_EMPTY,
                           { form_for(request, report->failure), info->status, .retry_after = "1" },
                           report };
    struct failure_wording *wording = &reply.wording;
    char proxy_status[128];

    snprintf(wording->message, sizeof wording->message, "%s%s%s", info->message,
             report->detail == NULL ? "" : ": ", report->detail == NULL ? "" : report->detail);
    if (dialect->word_failure != NULL)
        dialect->word_failure(wording, report, request);
    reply.head.status = wording->status;
    snprintf(proxy_status, sizeof proxy_status, "sandgate; error=%s; details=\"%s\"",
             info->proxy_status, info->reason);
    head_add(&reply.head, SLICE("Proxy-Status"), slice_of(proxy_status));
    head_add(&reply.head, SLICE("X-Request-Id"),
             (struct slice){ report->request_id, REQUEST_ID_SIZE });
    add_common_fields(&reply.head, request, wording->retry_after);
    make_reply(&reply, request);

    struct slice body = buffer_view(&wording->body);

    reply.head.failed |= wording->body.failed;
    if (body.size > 0)
        reply.head.content_length = (int64_t)body.size;
    stream_send_head(client, &reply.head, body.size == 0);
    if (body.size > 0)
        stream_send_data(client, (struct piece){ body }, true);
    buffer_clear(&wording->body);
    head_release(&reply.head);
    return wording->status;
}

void failure_end_grpc(struct stream *client)
{
    struct head trailers = HEAD_EMPTY;

    head_add(&trailers, SLICE("grpc-status"), slice_of(rpc_code_of(502)->number));
    head_add(&trailers, SLICE("grpc-message"), SLICE("The stream from the sandbox was cut"));
    if (!trailers.failed)
        stream_send_trailers(client, &trailers);
    head_release(&trailers);
}
