#include "proxy/failure.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/invariant.h"
#include "proxy/failure_page.h"
#include "proxy/request_kind.h"

enum {
    MESSAGE_SIZE = 400,
    CONNECT_END_STREAM = 2,
    CONNECT_PREFIX_SIZE = 5
};

struct rpc_code {
    unsigned status;
    const char *number, *name;
};

struct reply {
    struct head head;
    struct buffer body;
    const struct failure_report *report;
    const struct failure_info *info;
    char message[MESSAGE_SIZE];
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

static int append_text(const char *text, size_t size, void *body)
{
    buffer_append(body, (struct slice){ text, size });
    return 0;
}

/* Takes json. */
static void append_json(struct buffer *body, json_t *json)
{
    body->failed |= json == NULL || json_dump_callback(json, append_text, body, JSON_COMPACT) != 0;
    json_decref(json);
}

static void make_json(struct reply *reply)
{
    const struct failure_report *report = reply->report;
    struct slice id = report->sandbox_id.size > 0 ? report->sandbox_id : SLICE("");
    json_t *port = report->failure == FAILURE_PORT_NOT_OPEN ? json_integer(report->port) : NULL;

    head_add_known(&reply->head, FIELD_CONTENT_TYPE, SLICE("application/json; charset=utf-8"));
    append_json(&reply->body, json_pack("{s:s%, s:s, s:o*, s:i, s:s, s:s#}", "sandboxId", id.data,
                                        id.size, "message", reply->message, "port", port, "code",
                                        (int)reply->info->status, "reason", reply->info->reason,
                                        "requestId", report->request_id, REQUEST_ID_SIZE));
}

static void make_page(struct reply *reply)
{
    head_add_known(&reply->head, FIELD_CONTENT_TYPE, SLICE("text/html; charset=utf-8"));
    head_add(&reply->head, SLICE("Content-Security-Policy"),
             SLICE("default-src 'none'; style-src 'unsafe-inline'"));
    failure_page_write(&reply->body, reply->report, reply->message);
}

/* Our messages have nothing that grpc-message would need to escape. */
static void make_grpc_status(struct reply *reply, const struct head *request)
{
    reply->head.status = 200;
    head_add_known(&reply->head, FIELD_CONTENT_TYPE, head_value(request, FIELD_CONTENT_TYPE));
    head_add(&reply->head, SLICE("grpc-status"),
             slice_of(rpc_code_of(reply->info->status)->number));
    head_add(&reply->head, SLICE("grpc-message"), slice_of(reply->message));
}

static void make_connect_end(struct reply *reply, const struct head *request)
{
    char prefix[CONNECT_PREFIX_SIZE] = { CONNECT_END_STREAM };
    struct buffer json = { 0 };

    reply->head.status = 200;
    head_add_known(&reply->head, FIELD_CONTENT_TYPE, head_value(request, FIELD_CONTENT_TYPE));
    append_json(&json,
                json_pack("{s:{s:s, s:s}}", "error", "code", rpc_code_of(reply->info->status)->name,
                          "message", reply->message));

    uint32_t size = htonl((uint32_t)buffer_size(&json));

    memcpy(prefix + 1, &size, sizeof size);
    buffer_append(&reply->body, (struct slice){ prefix, sizeof prefix });
    buffer_append(&reply->body, buffer_view(&json));
    reply->body.failed |= json.failed;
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

static void add_common_fields(struct head *head, const struct head *request)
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
        head_add(head, SLICE("Retry-After"), SLICE("1"));
}

static void make_reply(struct reply *reply, const struct head *request)
{
    if (request_is_preflight(request) && reply->report->failure != FAILURE_CROSS_SITE)
        make_preflight_answer(reply, request);
    else if (request_is_grpc(request) || request_is_grpc_web(request))
        make_grpc_status(reply, request);
    /* Only the status 502 itself tells E2B's SDKs that a sandbox is gone. */
    else if (request_is_connect_stream(request) && reply->info->status != 502)
        make_connect_end(reply, request);
    else if (request_is_navigation(request))
        make_page(reply);
    else
        make_json(reply);
}

void failure_send(struct stream *client, const struct head *request,
                  const struct failure_report *report)
{
    const struct failure_info *info = failure_info(report->failure);
    struct reply reply = { .head = HEAD_EMPTY, .report = report, .info = info };
    char proxy_status[128];

    reply.head.status = info->status;
    snprintf(reply.message, sizeof reply.message, "%s%s%s", info->message,
             report->detail == NULL ? "" : ": ", report->detail == NULL ? "" : report->detail);
    snprintf(proxy_status, sizeof proxy_status, "sandgate; error=%s; details=\"%s\"",
             info->proxy_status, info->reason);
    head_add(&reply.head, SLICE("Proxy-Status"), slice_of(proxy_status));
    head_add(&reply.head, SLICE("X-Request-Id"),
             (struct slice){ report->request_id, REQUEST_ID_SIZE });
    add_common_fields(&reply.head, request);
    make_reply(&reply, request);

    struct slice body = buffer_view(&reply.body);

    reply.head.failed |= reply.body.failed;
    if (body.size > 0)
        reply.head.content_length = (int64_t)body.size;
    stream_send_head(client, &reply.head, body.size == 0);
    if (body.size > 0)
        stream_send_data(client, (struct piece){ body }, true);
    buffer_clear(&reply.body);
    head_release(&reply.head);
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
