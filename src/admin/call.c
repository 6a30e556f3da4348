#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/call_state.h"
#include "admin/route_table.h"
#include "base/json_text.h"
#include "http/options.h"

enum {
    BODY_MAX = 1024 * 1024,
    /* For all the calls of one limited token. */
    LIMITED_BODIES_MAX = 16 * BODY_MAX,
    MESSAGE_SIZE = 512,
    LIMIT_DEFAULT = 100,
    LIMIT_MAX = 1000,
};

struct allocation {
    struct allocation *next;
    max_align_t memory[];
};

static struct call_state *state_of(const struct call *call)
{
    return CONTAINER_OF(call, struct call_state, call);
}

static void call_free(struct call_state *state)
{
    if (state->stream != NULL)
        stream_close(state->stream);
    link_remove(&state->link);
    state->calls->count--;
    if (state->load != NULL) {
        state->load->calls--;
        state->load->costly_calls -= (state->endpoint->traits & ENDPOINT_COSTLY) != 0;
        state->load->body_size -= state->body_size;
    }
    timer_stop(&state->body_deadline);
    buffer_clear(&state->body);
    head_release(&state->reply);
    callers_release(state->callers);
    json_decref(state->call.body);
    json_decref(state->kept);
    for (struct allocation *at = state->allocations, *next; at != NULL; at = next) {
        next = at->next;
        free(at);
    }
    free(state);
}

struct slice call_query(const struct call *call, const char *name)
{
    for (const struct parameter *at = state_of(call)->parameters; at != NULL; at = at->next) {
        if (slice_equals(at->name, slice_of(name)))
            return at->value;
    }
    return SLICE("");
}

bool call_filter_passes(const struct call *call, const char *filter, const char *value)
{
    struct slice wanted = call_query(call, filter);

    return wanted.size == 0 || slice_equals(wanted, slice_of(value));
}

bool call_page_limit(struct call *call, uint64_t *limit)
{
    struct slice given = call_query(call, "limit");

    *limit = LIMIT_DEFAULT;
    if (given.size == 0 || (slice_to_number(given, LIMIT_MAX, limit) && *limit > 0))
        return true;
    call_fail(call, CALL_BAD_REQUEST, "limit must be a number from 1 to %d", LIMIT_MAX);
    return false;
}

bool call_fold_id(const struct call *call, struct slice id, char *folded)
{
    return sandbox_id_fold_with(id, state_of(call)->calls->id_extras, folded);
}

void *call_alloc(struct call *call, size_t size)
{
    struct allocation *allocation = calloc(1, sizeof *allocation + size);

    if (allocation == NULL)
        return NULL;
    allocation->next = state_of(call)->allocations;
    state_of(call)->allocations = allocation;
    return allocation->memory;
}

json_t *call_keep(struct call *call, json_t *value)
{
    struct call_state *state = state_of(call);

    if (state->kept == NULL)
        state->kept = json_array();
    return json_array_append_new(state->kept, value) == 0 ? value : NULL;
}

void call_add_field(struct call *call, struct slice name, struct slice value)
{
    head_add(&state_of(call)->reply, name, value);
}

void call_reply_text(struct call *call, unsigned status, const char *content_type,
                     struct slice body)
{
    struct call_state *state = state_of(call);
    struct head *reply = &state->reply;
    bool has_body = body.size > 0 && !state->head_only;

    reply->status = status;
    reply->reason = status_reason(status);
    if (content_type != NULL) {
        reply->content_length = (int64_t)body.size;
        head_add_known(reply, FIELD_CONTENT_TYPE, slice_of(content_type));
    }
    head_add(reply, SLICE("Cache-Control"), SLICE("no-store"));
    head_add(reply, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    if (state->stream != NULL)
        stream_send_head(state->stream, reply, !has_body);
    if (state->stream != NULL && has_body)
        stream_send_data(state->stream, (struct piece){ body }, true);
    call_free(state);
}

void call_reply_empty(struct call *call)
{
    call_reply_text(call, 204, NULL, SLICE(""));
}

void call_fail_memory(struct call *call)
{
    call_reply_text(call, 503, "application/json",
                    SLICE("{\"code\":503,\"reason\":\"overloaded\","
                          "\"message\":\"the gateway is out of memory, or is stopping\"}\n"));
}

void call_reply_json_text(struct call *call, unsigned status, struct buffer *text)
{
    buffer_append(text, SLICE("\n"));
    if (text->failed)
        call_fail_memory(call);
    else
        call_reply_text(call, status, "application/json", buffer_view(text));
}

void call_reply(struct call *call, unsigned status, json_t *body)
{
    struct buffer text = { 0 };

    buffer_append_json(&text, body);
    json_decref(body);
    call_reply_json_text(call, status, &text);
    buffer_clear(&text);
}

void call_refuse(struct call *call, unsigned status, const char *reason, struct slice message)
{
    if (status == 401)
        call_add_field(call, SLICE("WWW-Authenticate"), SLICE("Bearer"));
    if (status == 503)
        call_add_field(call, SLICE("Retry-After"), SLICE("1"));
    const struct annex *annex = state_of(call)->annex;
    json_t *text = printable_json(message);

    call_reply(
        call, status,
        annex != NULL && annex->word_error != NULL
            ? annex->word_error(text)
            : json_pack("{s:i,s:s,s:o}", "code", (int)status, "reason", reason, "message", text));
}

void call_fail(struct call *call, enum call_error error, const char *format, ...)
{
#define AS_ROW(name, status, reason) { status, reason },
    static const struct {
        unsigned status;
        const char *reason;
    } errors[] = { CALL_ERRORS(AS_ROW) };
    char message[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    call_refuse(call, errors[error].status, errors[error].reason, slice_of(message));
}

const char *call_outage_detail(const struct call *call, const char *detail)
{
    return caller_is_limited(call->caller) ? "the gateway's log says why" : detail;
}

void call_fail_store(struct call *call, const struct store_reply *reply)
{
    if (reply->result == STORE_BAD_VALUE)
        call_fail(call, CALL_RECORD_UNREADABLE, "the stored record cannot be read: %s",
                  reply->detail);
    else
        call_fail(call, CALL_STORE_UNAVAILABLE, "the store cannot be reached: %s",
                  call_outage_detail(call, reply->detail));
}

static bool parse_body(struct call_state *state)
{
    struct slice text = slice_without_bom(buffer_view(&state->body));
    struct call *call = &state->call;
    json_error_t error;

    if (text.size == 0 && !(state->endpoint->traits & ENDPOINT_NEEDS_BODY))
        return true;
    if (text.size > 0)
        call->body =
            json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    buffer_clear(&state->body);
    if (json_is_object(call->body))
        return true;
    if (text.size > 0 && call->body == NULL)
        call_fail(call, CALL_BAD_REQUEST, "the body is not valid JSON: line %d, column %d: %s",
                  error.line, error.column, error.text);
    else
        call_fail(call, CALL_BAD_REQUEST, "the body must be a JSON object");
    return false;
}

static void handle(struct call_state *state)
{
    state->handled = true;
    timer_stop(&state->body_deadline);
    if (parse_body(state))
        state->endpoint->handle(&state->call);
}

static void fail_too_large(struct call_state *state)
{
    call_fail(&state->call, CALL_TOO_LARGE, "the body is larger than %d bytes", BODY_MAX);
}

static void on_data(void *owner, struct piece piece, bool end)
{
    struct call_state *state = owner;

    if (state->handled)
        return;
    buffer_append(&state->body, piece.bytes);
    state->body_size += piece.bytes.size;
    if (state->load != NULL)
        state->load->body_size += piece.bytes.size;
    if (state->body_size > BODY_MAX)
        fail_too_large(state);
    else if (state->load != NULL && state->load->body_size > LIMITED_BODIES_MAX)
        call_fail(&state->call, CALL_OVERLOADED,
                  "this token already has %d bytes of bodies in progress", LIMITED_BODIES_MAX);
    else if (state->body.failed || buffer_memory_is_spent())
        call_fail_memory(&state->call);
    else if (end)
        handle(state);
}

static void on_trailers(void *owner, const struct head *trailers)
{
    on_data(owner, (struct piece){ 0 }, true);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    struct call_state *state = owner;

    stream_close(state->stream);
    state->stream = NULL;
    if (!state->handled)
        call_free(state);
}

static void on_writable(void *owner)
{
}

static size_t room(void *owner)
{
    return BUFFER_BULK;
}

static void on_body_deadline(struct timer *timer)
{
    call_fail(&CONTAINER_OF(timer, struct call_state, body_deadline)->call, CALL_REQUEST_TIMEOUT,
              "the body did not arrive in time");
}

struct call_state *call_open(struct calls *calls, struct stream *stream, const struct head *request)
{
    static const struct stream_events events = { NULL,   on_data,     on_trailers,
                                                 on_cut, on_writable, room };
    struct call_state *state = malloc(sizeof *state);

    if (state == NULL) {
        stream_close(stream);
        return NULL;
    }
    *state = (struct call_state){ .calls = calls,
                                  .stream = stream,
                                  .reply = HEAD_EMPTY,
                                  .head_only = slice_equals(request->method, SLICE("HEAD")),
                                  .body_deadline.fire = on_body_deadline };
    list_append(&calls->list, &state->link);
    calls->count++;
    stream_attach(stream, &events, state);
    return state;
}

void call_receive(struct call_state *state, const struct head *request, bool end)
{
    /* An offer to upgrade, which we pass over, leaves a request open though it has no body. */
    if (end || request->upgrade.size > 0 || state->endpoint->traits & ENDPOINT_PUBLIC) {
        handle(state);
    } else if (request->content_length > BODY_MAX) {
        fail_too_large(state);
    } else {
        struct head go_on = HEAD_EMPTY;

        go_on.status = 100;
        go_on.reason = status_reason(go_on.status);
        if (head_has(request, FIELD_EXPECT))
            stream_send_head(state->stream, &go_on, false);
        timer_start(&state->body_deadline, http_options.head_timeout_ms);
    }
}
