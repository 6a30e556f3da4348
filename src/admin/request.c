#include "admin/request.h"

#include <event2/http.h>
#include <stdlib.h>

#include "admin/route_table.h"

enum {
    CALLS_MAX = 20000,
    LIMITED_CALLS_MAX = 1000,
    COSTLY_CALLS_MAX = 8,
    NAME_MAX_SIZE = 253,
};

struct match {
    const struct admin_endpoint *endpoint;
    void *context;
    struct slice variable, segment; /* such as "{id}", and what stands in its place */
    struct buffer allow;            /* the methods of this path */
    bool is_public;
};

static bool path_matches(struct slice pattern, struct slice path, struct match *match)
{
    struct slice variable = { 0 }, segment = { 0 };

    if (slice_equals(pattern, SLICE("*")))
        return true;
    while (pattern.size > 0 && path.size > 0) {
        struct slice wanted = slice_split(&pattern, '/'), given = slice_split(&path, '/');

        if (slice_starts_with(wanted, SLICE("{"))) {
            variable = wanted;
            segment = given;
        } else if (!slice_equals(wanted, given)) {
            return false;
        }
    }
    if (pattern.size > 0 || path.size > 0)
        return false;
    match->variable = variable;
    match->segment = segment;
    return true;
}

static void find_endpoint(const struct link *mounts, struct slice method, struct slice path,
                          bool probes_only, struct match *match)
{
    if (slice_equals(method, SLICE("HEAD")))
        method = SLICE("GET");
    LIST_EACH (link, mounts) {
        const struct mount *mount = CONTAINER_OF(link, struct mount, link);

        for (const struct admin_endpoint *row = mount->table; row->path != NULL; row++) {
            bool is_public = row->traits & ENDPOINT_PUBLIC;
            bool is_probe = is_public && !(row->traits & ENDPOINT_NOT_FOR_PROBES);

            if ((probes_only && !is_probe) || !path_matches(slice_of(row->path), path, match))
                continue;
            match->is_public = is_public;
            if (slice_equals(method, slice_of(row->method)) || row->method[0] == '*') {
                match->endpoint = row;
                match->context = mount->context;
                return;
            }
            buffer_append(&match->allow, buffer_size(&match->allow) > 0 ? SLICE(", ") : SLICE(""));
            buffer_append(&match->allow, slice_of(row->method));
        }
    }
}

/* The functions that return false have answered the call. */

static bool identify(struct call_state *state, const struct head *request, struct callers *callers)
{
    struct slice token = head_value(request, FIELD_AUTHORIZATION),
                 scheme = slice_split(&token, ' ');

    if (!slice_equals_nocase(scheme, SLICE("Bearer"))) {
        call_fail(&state->call, CALL_UNAUTHORIZED,
                  "the admin API needs the header Authorization: Bearer TOKEN");
        return false;
    }
    state->call.caller = callers_find(callers, slice_trim(token));
    if (state->call.caller == NULL) {
        call_fail(&state->call, CALL_UNAUTHORIZED, "the admin token is not valid");
        return false;
    }
    state->callers = callers_retain(callers);
    return true;
}

/* Into the call's memory, and followed by NUL. NULL when that has run out. */
static char *unescape(struct call *call, struct slice text, struct slice *plain)
{
    char *copy = call_alloc(call, text.size + 1), *decoded = NULL;
    size_t size = 0;

    if (copy != NULL) {
        slice_copy(copy, text);
        decoded = evhttp_uridecode(copy, 1, &size);
    }
    if (decoded == NULL) {
        call_fail_memory(call);
        return NULL;
    }
    *slice_copy(copy, (struct slice){ decoded, size }) = '\0';
    free(decoded);
    *plain = (struct slice){ copy, size };
    return copy;
}

static bool read_variable(struct call *call, const struct match *match)
{
    static const char name_characters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-";

    if (match->variable.size == 0)
        return true;
    char *text = unescape(call, match->segment, &call->id);
    size_t size = text == NULL ? 0 : call->id.size;

    if (text == NULL)
        return false;
    if (slice_equals(match->variable, SLICE("{id}"))) {
        if (call_fold_id(call, call->id, text))
            return true;
        call_fail(call, CALL_BAD_REQUEST, "the ID is not valid: " SANDBOX_ID_RULE);
        return false;
    }
    if (size > 0 && size <= NAME_MAX_SIZE && strspn(text, name_characters) == size)
        return true;
    call_fail(call, CALL_BAD_REQUEST,
              "the name is not valid: expected 1 to %d letters, digits and characters of ._:-",
              NAME_MAX_SIZE);
    return false;
}

/* A slip must not be passed over: without its `execution`, a DELETE would remove any run. */
static bool read_parameter(struct call_state *state, struct slice pair)
{
    const char *known = state->endpoint->parameters;
    struct call *call = &state->call;
    struct parameter *parameter = call_alloc(call, sizeof *parameter);

    if (parameter == NULL) {
        call_fail_memory(call);
        return false;
    }
    if (!unescape(call, slice_split(&pair, '='), &parameter->name) ||
        !unescape(call, pair, &parameter->value))
        return false;
    struct slice name = parameter->name, names = slice_of(known);
    bool is_known = false;

    while (names.size > 0 && !is_known)
        is_known = slice_equals(slice_split(&names, ','), name);
    if (!is_known) {
        call_fail(call, CALL_BAD_REQUEST, "there is no parameter \"%.60s\" here; expected %s",
                  name.data, known == NULL ? "none" : known);
    } else if (call_query(call, name.data).size > 0) {
        call_fail(call, CALL_BAD_REQUEST, "the parameter %s is given twice", name.data);
    } else if (slice_contains(parameter->value, '\0') ||
               (parameter->value.size == 0 && !slice_equals(name, SLICE("cursor")))) {
        call_fail(call, CALL_BAD_REQUEST, "the parameter %s needs text as its value", name.data);
    } else {
        parameter->next = state->parameters;
        state->parameters = parameter;
        return true;
    }
    return false;
}

static bool read_query(struct call_state *state, struct slice query)
{
    while (query.size > 0) {
        struct slice pair = slice_split(&query, '&');

        if (pair.size > 0 && !read_parameter(state, pair))
            return false;
    }
    return true;
}

/* One tenant must not take the room that others' calls and the nodes' reports need. */
static bool take_share(struct call_state *state)
{
    struct call *call = &state->call;

    if (call->caller == NULL || !caller_is_limited(call->caller))
        return true;
    struct caller_load *load = state->load = caller_load(call->caller);
    bool is_costly = state->endpoint->traits & ENDPOINT_COSTLY;

    load->calls++;
    load->costly_calls += is_costly;
    if (load->calls > LIMITED_CALLS_MAX)
        call_fail(call, CALL_OVERLOADED, "this token already has %d calls in progress",
                  LIMITED_CALLS_MAX);
    else if (load->costly_calls > COSTLY_CALLS_MAX)
        call_fail(call, CALL_OVERLOADED, "this token already has %d such calls in progress",
                  COSTLY_CALLS_MAX);
    else
        return true;
    return false;
}

static bool admit(struct call_state *state, const struct match *match)
{
    struct call *call = &state->call;
    struct slice allow = buffer_view(&match->allow);

    if (match->endpoint == NULL && allow.size == 0) {
        call_fail(call, CALL_NO_SUCH_ENDPOINT, "this port has no such path");
    } else if (match->endpoint == NULL) {
        head_add(&state->reply, SLICE("Allow"), allow);
        call_fail(call, CALL_METHOD_NOT_ALLOWED, "this path takes only %.*s", SLICE_ARGS(allow));
    } else if (!match->is_public && call->caller != NULL && caller_is_limited(call->caller) &&
               !(match->endpoint->traits & ENDPOINT_FOR_OWNERS)) {
        call_fail(call, CALL_FORBIDDEN, "this needs a token without limits");
    } else if (!match->is_public && state->calls->count > CALLS_MAX) {
        call_fail(call, CALL_OVERLOADED, "more than %d calls are in progress", CALLS_MAX);
    } else {
        state->endpoint = match->endpoint;
        call->context = match->context;
        return take_share(state);
    }
    return false;
}

void request_dispatch(struct call_state *state, const struct head *request, bool end,
                      const struct link *mounts, struct callers *callers)
{
    struct slice query = request->target, path = slice_split(&query, '?');
    struct match match = { 0 };

    find_endpoint(mounts, request->method, path, callers == NULL && state->annex == NULL, &match);
    bool exists = match.endpoint != NULL || buffer_size(&match.allow) > 0;
    bool needs_token =
        callers != NULL && (exists ? !match.is_public : slice_starts_with(path, SLICE("/v1")));

    /* Scrapers add parameters of their own, so a public endpoint with none ignores its query. */
    if ((!needs_token || identify(state, request, callers)) && admit(state, &match) &&
        read_variable(&state->call, &match) &&
        ((match.is_public && match.endpoint->parameters == NULL) || read_query(state, query)))
        call_receive(state, request, end);
    buffer_clear(&match.allow);
}
