#include "admin/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "admin/admin.h"
#include "admin/route_view.h"
#include "base/invariant.h"
#include "base/json_text.h"
#include "http/client.h"
#include "http/options.h"
#include "http/syntax.h"
#include "net/loop.h"
#include "proxy/access.h"
#include "proxy/dialect.h"
#include "proxy/forward.h"
#include "proxy/plan.h"
#include "proxy/remote.h"

enum {
    /* For the upstream's reply, on top of the time to connect. */
    REPLY_PATIENCE_MS = 5000,
    DETAIL_SIZE = 1024,
};

struct inquiry {
    struct call *call;
    struct head request; /* its text is in the call's body and memory */
    struct http_peer peer;
    struct target target;
    const char *key_prefix; /* of the key that holds the record, if any does */
    struct route *route;

    struct stream next_hop; /* catches the head that the proxy would send */
    struct http_client *client;
    bool is_asking;
    struct task answer;

    json_t *report, *steps;
    bool lacks_memory;
};

static void report(struct inquiry *inquiry, const char *name, json_t *value)
{
    inquiry->lacks_memory |= json_object_set_new(inquiry->report, name, value) != 0;
}

__attribute__((format(printf, 4, 5))) static void
add_step(struct inquiry *inquiry, const char *step, bool ok, const char *format, ...)
{
    char detail[DETAIL_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    inquiry->lacks_memory |= json_array_append_new(
        inquiry->steps, json_pack("{s:s,s:b,s:o}", "step", step, "ok", ok, "detail",
                                  printable_json(slice_of(detail))));
    report(inquiry, "ok", json_boolean(ok));
}

/* The request would end here, with this error. */
static void stop(struct inquiry *inquiry, const char *step, enum failure failure,
                 const char *detail)
{
    const struct failure_info *info = failure_info(failure);

    add_step(inquiry, step, false, "%s%s%s", info->message, detail == NULL ? "" : ": ",
             detail == NULL ? "" : detail);
    report(inquiry, "error",
           json_pack("{s:i,s:s,s:s}", "code", (int)info->status, "reason", info->reason, "message",
                     info->message));
    task_schedule(&inquiry->answer);
}

static void answer(struct task *task)
{
    struct inquiry *inquiry = CONTAINER_OF(task, struct inquiry, answer);

    http_client_free(inquiry->client);
    task_cancel(&inquiry->answer);
    head_release(&inquiry->request);
    route_release(inquiry->route);
    call_reply(inquiry->call, 200, inquiry->lacks_memory ? NULL : json_incref(inquiry->report));
}

static void on_shutdown(struct call *call)
{
    answer(&((struct inquiry *)call->state)->answer);
}

static void on_upstream_reply(void *owner, const struct http_reply *reply)
{
    struct inquiry *inquiry = owner;
    const struct route *route = inquiry->route;

    if (reply->dial != NULL) {
        stop(inquiry, "upstream", plan_dial_failure(route, reply->dial->failure), reply->failure);
        return;
    }
    if (reply->head == NULL) {
        add_step(inquiry, "upstream", false, "it takes connections, but did not answer HEAD: %s",
                 reply->failure);
    } else {
        bool disowned = route != NULL && route_node_port(route) != 0 && reply->head->status == 502;

        add_step(inquiry, "upstream", !disowned, "it answers HEAD with %u%s", reply->head->status,
                 disowned ? ", as a node does when it lacks the sandbox or the port is closed"
                          : "");
        report(inquiry, "upstream_status", json_integer(reply->head->status));
    }
    task_schedule(&inquiry->answer);
}

/* Whatever the method to explain, we send only one that changes nothing. */
static void send_as_head(struct stream *next_hop, const struct head *forwarded, bool end)
{
    struct inquiry *inquiry = CONTAINER_OF(next_hop, struct inquiry, next_hop);
    struct slice query = forwarded->target, path = slice_split(&query, '?');
    struct head head = *forwarded;

    add_step(inquiry, "forward", true, "Host %.*s, path %.*s", SLICE_ARGS(head.authority),
             SLICE_ARGS(path));
    head.method = SLICE("HEAD");
    inquiry->is_asking =
        http_client_call(inquiry->client, &head, SLICE(""), on_upstream_reply, inquiry);
}

static void ask_upstream(struct inquiry *inquiry, const struct dial_target *dial, const char *what)
{
    static const struct stream_ops ops = { .send_head = send_as_head };
    enum route_protocol protocol =
        inquiry->route == NULL ? PROTOCOL_HTTP1 : route_protocol(inquiry->route);
    struct http_client_options options = {
        .server = *dial,
        .http2 = protocol == PROTOCOL_H2C || protocol == PROTOCOL_H2C_SHARED,
        .max_connections = 1,
        .timeout_ms = dial->timeout_ms + REPLY_PATIENCE_MS,
    };

    add_step(inquiry, "destination", true, "%s at %s port %u, protocol %s%s", what, dial->host,
             dial->port, route_protocol_name(protocol), dial->tls.context != NULL ? ", TLS" : "");
    inquiry->client = http_client_new(&options);
    inquiry->next_hop.ops = &ops;
    if (inquiry->client != NULL)
        forward_send_head(&inquiry->next_hop,
                          &(struct forwarding){ &inquiry->request, &inquiry->peer, &inquiry->target,
                                                inquiry->route,
                                                admin_proxy_options(inquiry->call->context) },
                          true);
    if (!inquiry->is_asking) {
        inquiry->lacks_memory = true;
        task_schedule(&inquiry->answer);
    }
}

static bool check_access(struct inquiry *inquiry)
{
    const struct route *route = inquiry->route;
    uint16_t port = inquiry->target.port;
    const char *detail = NULL;
    enum failure failure =
        access_check_route(&(struct routed_request){ &inquiry->request, &inquiry->target, route,
                                                     admin_proxy_options(inquiry->call->context) },
                           &detail);

    if (failure != FAILURE_NONE)
        stop(inquiry, "access", failure, detail);
    else if (route_token_digest(route) == NULL)
        add_step(inquiry, "access", true, "the sandbox is public");
    else
        add_step(inquiry, "access", true, "the sandbox is private, and %s",
                 route_port_is_public(route, port) ? "this port is public" : "the token is right");
    return failure == FAILURE_NONE;
}

static void follow_route(struct inquiry *inquiry)
{
    const char *detail = NULL;
    struct dial_target dial;

    if (!check_access(inquiry))
        return;
    enum failure failure =
        plan_route(&inquiry->request, admin_proxy_options(inquiry->call->context), &inquiry->target,
                   inquiry->route, &dial, &detail);

    if (failure == FAILURE_PORT_NOT_OPEN)
        detail = "the route's ports do not include it";
    if (failure != FAILURE_NONE)
        stop(inquiry, "destination", failure, detail);
    else
        ask_upstream(inquiry, &dial,
                     route_node_port(inquiry->route) != 0 ? "the node proxy" : "the sandbox");
}

static void leave_to_remote(struct inquiry *inquiry)
{
    char host[REMOTE_HOST_SIZE];
    struct dial_target dial =
        remote_plan(admin_proxy_options(inquiry->call->context), &inquiry->target, host);

    add_step(inquiry, "destination", true, "%s port %u decides, in remote mode; it gets Host %s",
             dial.host, dial.port, host);
    task_schedule(&inquiry->answer);
}

static void stop_at_miss(struct inquiry *inquiry, bool has_record)
{
    const struct route_format *format = admin_route_table(inquiry->call->context)->format;
    const struct dialect *dialect = admin_proxy_options(inquiry->call->context)->dialect;
    struct slice id = target_id(&inquiry->target);
    struct error why;

    if (has_record) {
        error_set(&why, "the record at %s%.*s has no address, or its sandbox was killed",
                  inquiry->key_prefix, SLICE_ARGS(id));
    } else {
        error_set(&why, "there is no route at %s%.*s", format->key_prefix, SLICE_ARGS(id));
        if (format->old_key_prefix != NULL)
            error_set(&why, "%s or %s%.*s", why.text, format->old_key_prefix, SLICE_ARGS(id));
        if (dialect->on_miss != NULL)
            error_set(&why, "%s; a request would first ask the platform %s", why.text,
                      dialect->miss_wakes ? "to resume it" : "whether it is paused or starting");
    }
    stop(inquiry, "route", FAILURE_NOT_FOUND, why.text);
}

static void on_record(void *owner, const struct store_reply *reply)
{
    struct inquiry *inquiry = owner;
    const struct route_table *table = admin_route_table(inquiry->call->context);
    struct slice id = target_id(&inquiry->target);
    struct error error;

    if (reply->result == STORE_UNAVAILABLE) {
        stop(inquiry, "route", FAILURE_STORE_UNAVAILABLE,
             call_outage_detail(inquiry->call, reply->detail));
        return;
    }
    enum record_result result = route_table_decode(table, reply, &inquiry->route, &error);
    const struct route *route = inquiry->route;

    if (result == RECORD_NO_ROUTE && remote_is_set(admin_proxy_options(inquiry->call->context))) {
        leave_to_remote(inquiry);
    } else if (!caller_owns(inquiry->call->caller, route == NULL ? NULL : route_owner(route))) {
        stop_at_miss(inquiry, false);
    } else if (result == RECORD_NO_ROUTE) {
        stop_at_miss(inquiry, reply->result == STORE_OK);
    } else if (result == RECORD_UNREADABLE) {
        stop(inquiry, "route", FAILURE_RECORD_UNREADABLE, error.text);
    } else {
        add_step(inquiry, "route", true, "found at %s%.*s", inquiry->key_prefix, SLICE_ARGS(id));
        report(inquiry, "route", route_view(table, id, &reply->value, route));
        follow_route(inquiry);
    }
}

/* Gives done the whole record, or with is_bare only what is at its first key. */
static void read_record(struct inquiry *inquiry, bool is_bare, store_done_fn *done)
{
    const struct route_table *table = admin_route_table(inquiry->call->context);
    struct buffer key = { 0 };

    buffer_printf(&key, "%s%.*s", table->format->key_prefix,
                  SLICE_ARGS(target_id(&inquiry->target)));
    if (key.failed || !(is_bare ? store_get_hash(table->store, buffer_view(&key), done, inquiry)
                                : route_table_read(table, buffer_view(&key), done, inquiry)))
        stop(inquiry, "route", FAILURE_OVERLOADED, NULL);
    buffer_clear(&key);
}

/* A gathered record does not say which of two keys it came from. */
static void on_first_key(void *owner, const struct store_reply *reply)
{
    struct inquiry *inquiry = owner;

    if (reply->result == STORE_ABSENT)
        inquiry->key_prefix = admin_route_table(inquiry->call->context)->format->old_key_prefix;
    if (reply->result == STORE_UNAVAILABLE)
        on_record(inquiry, reply);
    else
        read_record(inquiry, false, on_record);
}

static void find_route(struct inquiry *inquiry)
{
    static const char *const sources[] = {
        [TARGET_BY_HOST] = "host", [TARGET_BY_HEADERS] = "headers", [TARGET_BY_PATH] = "path"
    };
    const struct route_format *format = admin_route_table(inquiry->call->context)->format;
    const struct target *target = &inquiry->target;

    add_step(inquiry, "target", true, "port %u of sandbox %.*s, named by the %s", target->port,
             SLICE_ARGS(target_id(target)), sources[target->source]);
    inquiry->key_prefix = format->key_prefix;
    if (format->old_key_prefix != NULL)
        read_record(inquiry, true, on_first_key);
    else
        read_record(inquiry, false, on_record);
}

static void find_target(struct inquiry *inquiry)
{
    const struct proxy_options *options = admin_proxy_options(inquiry->call->context);
    const char *detail = NULL;
    enum failure failure = plan_target(&inquiry->request, options, &inquiry->target, &detail);
    struct dial_target dial;

    if (failure == FAILURE_NONE && inquiry->target.source == TARGET_API)
        failure = plan_api(options, &dial);
    if (failure != FAILURE_NONE) {
        stop(inquiry, "target", failure, detail);
    } else if (inquiry->target.source != TARGET_API) {
        find_route(inquiry);
    } else {
        add_step(inquiry, "target", true, "the control plane");
        /* Its address is not a tenant's business. */
        if (caller_is_limited(inquiry->call->caller))
            task_schedule(&inquiry->answer);
        else if (remote_is_set(options))
            leave_to_remote(inquiry);
        else
            ask_upstream(inquiry, &dial, "the control plane");
    }
}

/* The read_ functions return what is wrong, or NULL. */

static const char *read_url(struct inquiry *inquiry, struct slice url)
{
    static const struct slice schemes[] = { SLICE_INIT("http://"), SLICE_INIT("ws://"),
                                            SLICE_INIT("https://"), SLICE_INIT("wss://") };
    struct head *request = &inquiry->request;
    size_t size = 0;

    for (size_t i = 0; i < COUNT_OF(schemes) && size == 0; i++) {
        size = slice_starts_with_nocase(url, schemes[i]) ? schemes[i].size : 0;
        inquiry->peer.secure = size > 0 && i >= 2;
    }
    url = slice_skip(url, size);
    url = slice_split(&url, '#');
    for (size = 0; size < url.size && url.data[size] != '/' && url.data[size] != '?';)
        size++;
    request->authority = slice_first(url, size);
    url = slice_skip(url, size);
    request->target = slice_of_json(call_keep(
        inquiry->call,
        json_sprintf("%s%.*s", slice_starts_with(url, SLICE("/")) ? "" : "/", SLICE_ARGS(url))));
    if (size == 0 || !is_authority(request->authority) ||
        request->authority.data[size - 1] == ':' ||
        span_target(request->target) != request->target.size || request->target.size == 0)
        return "url must be like https://3000-ID.example.com/path, without a user or spaces";
    return NULL;
}

static const char *read_headers(struct head *request, json_t *headers)
{
    const char *name;
    json_t *value;

    if (headers != NULL && !json_is_object(headers))
        return "headers must be an object of names and values";
    if (json_object_size(headers) > http_options.max_head_fields)
        return "there are more headers than max-head-fields";
    json_object_foreach(headers, name, value)
    {
        struct slice text = slice_trim(slice_of_json(value));

        if (!is_token(slice_of(name)) || !json_is_string(value) ||
            span_field_value(text) != text.size)
            return "each header needs a valid name, and a string without control characters";
        if (field_identify(slice_of(name)) != FIELD_HOST)
            head_add(request, slice_of(name), text);
        else if (is_authority(text))
            request->authority = text;
        else
            return "the Host header is not valid";
    }
    head_remove(request, HOP_BY_HOP_FIELDS | FIELD_BIT(FIELD_CONTENT_LENGTH));
    return head_size(request) > http_options.max_head_size
               ? "the request is larger than max-head-size"
               : NULL;
}

static const char *read_request(struct inquiry *inquiry, json_t *body)
{
    const char *url, *method = "GET", *mistake;
    json_t *headers = NULL;

    if (json_unpack(body, "{s:s,s?s,s?o!}", "url", &url, "method", &method, "headers", &headers))
        return "expected url, and optionally method and headers";
    inquiry->request.method = slice_of(method);
    if (!is_token(inquiry->request.method))
        return "method is not valid";
    mistake = read_url(inquiry, slice_trim(slice_of(url)));
    return mistake != NULL ? mistake : read_headers(&inquiry->request, headers);
}

static void explain(struct call *call)
{
    struct inquiry *inquiry = call_alloc(call, sizeof *inquiry);
    json_t *report = call_keep(call, json_pack("{s:b,s:[]}", "ok", false, "steps"));

    if (inquiry == NULL || report == NULL) {
        call_fail_memory(call);
        return;
    }
    *inquiry = (struct inquiry){ .call = call,
                                 .request = HEAD_EMPTY,
                                 .answer.run = answer,
                                 .report = report,
                                 .steps = json_object_get(report, "steps") };
    address_parse_ip(SLICE("127.0.0.1"), &inquiry->peer.address);
    const char *mistake = read_request(inquiry, call->body);

    if (mistake != NULL) {
        head_release(&inquiry->request);
        call_fail(call, CALL_BAD_REQUEST, "%s", mistake);
        return;
    }
    call->state = inquiry;
    call->on_shutdown = on_shutdown;
    find_target(inquiry);
}

const struct admin_endpoint explain_endpoints[] = {
    { "POST", "/v1/explain", explain, ENDPOINT_FOR_OWNERS | ENDPOINT_NEEDS_BODY | ENDPOINT_COSTLY },
    { 0 },
};
