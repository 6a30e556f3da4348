#include "admin/route_table.h"

#include <openssl/sha.h>

#include "admin/route_view.h"
#include "base/invariant.h"
#include "base/json_text.h"

#define TTL_MAX_SECONDS ((json_int_t)10 * 365 * 24 * 3600)

enum {
    NESTING_MAX = 32
};

bool sandbox_id_fold_with(struct slice id, const char *extras, char *folded)
{
    if (id.size == 0 || id.size > SANDBOX_ID_MAX)
        return false;
    for (size_t i = 0; i < id.size; i++) {
        char c = folded[i] = ascii_lower(id.data[i]);

        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && c != '-' &&
            !slice_contains(slice_of(extras), c))
            return false;
    }
    return true;
}

bool sandbox_id_fold(struct slice id, char *folded)
{
    return sandbox_id_fold_with(id, NULL, folded);
}

bool route_table_read(const struct route_table *table, struct slice key, store_done_fn *done,
                      void *owner)
{
    return route_format_read(table->format, table->store, key, done, owner);
}

enum record_result route_table_decode(const struct route_table *table,
                                      const struct store_reply *reply, struct route **route,
                                      struct error *error)
{
    *route = NULL;
    if (reply->result == STORE_OK)
        return table->format->decode(table->format->context, &reply->value, route, error);
    if (reply->result == STORE_ABSENT)
        return RECORD_NO_ROUTE;
    error_set(error, "%s", reply->detail);
    return RECORD_UNREADABLE;
}

static bool out_of_memory(struct call *call)
{
    call_fail_memory(call);
    return false;
}

static bool refuse(struct call *call, const char *why)
{
    call_fail(call, CALL_BAD_REQUEST, "%s", why);
    return false;
}

bool route_table_key(const struct route_table *table, struct call *call, struct slice id,
                     struct slice *key)
{
    struct slice prefix = slice_of(table->format->key_prefix);
    char *text = call_alloc(call, prefix.size + id.size);

    if (text == NULL)
        return out_of_memory(call);
    slice_copy(slice_copy(text, prefix), id);
    *key = (struct slice){ text, prefix.size + id.size };
    return true;
}

void route_table_fail_absent(struct call *call)
{
    call_fail(call, CALL_NOT_FOUND, "there is no route for %s", call->id.data);
}

bool route_table_reveal(const struct route_table *table, struct call *call,
                        const struct store_reply *reply, struct route **route)
{
    struct error error;

    if (reply->result == STORE_UNAVAILABLE) {
        call_fail_store(call, reply);
        return false;
    }
    enum record_result result = route_table_decode(table, reply, route, &error);

    if (result == RECORD_ROUTE && caller_owns(call->caller, route_owner(*route)))
        return true;
    route_release(*route);
    if (result == RECORD_UNREADABLE && caller_owns(call->caller, NULL))
        call_fail(call, CALL_RECORD_UNREADABLE, "the stored record cannot be read: %s", error.text);
    else
        route_table_fail_absent(call);
    return false;
}

bool route_table_check_writable(const struct route_table *table, struct call *call)
{
    if (!table->read_only)
        return true;
    call_fail(call, CALL_READ_ONLY,
              "under this profile the routing table belongs to the platform, and is only read");
    return false;
}

/* Does the name begin with the field's, if letter case, `_` and `-` are left aside? */
static bool resembles(const char *name, const char *field, bool whole)
{
    for (;; name++, field++) {
        name += strspn(name, "_- ");
        field += strspn(field, "_");
        if (*field == '\0')
            return !whole || *name == '\0';
        if (ascii_lower(*name) != *field)
            return false;
    }
}

/* Unknown fields are kept for their writer. But a "Token" passed over would leave a sandbox
 * public with its secret in the store, and a "ttl_seconds" would keep a route for ever. */
static const char *field_meant(const char *name)
{
    static const char *const fields[] = {
        "address",   "node_port", "node_kind",    "ports",        "protocol", "execution",
        "node",      "owner",     "state",        "public_ports", "tls",      "token_sha256",
        "tcp_ports", "host_mask", "max_requests", "token",        "ttl",
    };

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (resembles(name, fields[i], true))
            return strcmp(name, fields[i]) == 0 ? NULL : fields[i];
    }
    if (strcasestr(name, "token") != NULL)
        return "token";
    if (resembles(name, "ttl", false))
        return "ttl";
    return resembles(name, "port", true) ? "ports" : NULL;
}

static bool check_names(struct call *call, json_t *fields)
{
    const char *name;
    json_t *value;

    json_object_foreach(fields, name, value)
    {
        const char *meant = field_meant(name);

        if (meant != NULL) {
            call_fail(call, CALL_BAD_REQUEST, "there is no field \"%.60s\"; did you mean %s?", name,
                      meant);
            return false;
        }
    }
    return true;
}

static bool is_within_depth(json_t *value, unsigned depth)
{
    const char *name;
    json_t *inner;
    size_t index;

    if (depth == 0)
        return !json_is_object(value) && !json_is_array(value);
    json_array_foreach(value, index, inner)
    {
        if (!is_within_depth(inner, depth - 1))
            return false;
    }
    json_object_foreach(value, name, inner)
    {
        if (!is_within_depth(inner, depth - 1))
            return false;
    }
    return true;
}

/* JSON parsers give up at some depth, so one record could make a whole listing unreadable. */
static bool check_depth(struct call *call, json_t *fields)
{
    if (is_within_depth(fields, NESTING_MAX))
        return true;
    call_fail(call, CALL_BAD_REQUEST, "a record may be nested at most %d deep", NESTING_MAX);
    return false;
}

static bool take_id(struct call *call, json_t *fields)
{
    const json_t *id = field_get(fields, "id");

    if (id != NULL && !slice_equals_nocase(slice_of_json(id), call->id))
        return refuse(call, "the id in the body is not the one in the path");
    json_object_del(fields, "id");
    return true;
}

static bool take_ttl(struct call *call, json_t *fields, uint64_t *ttl_ms)
{
    const json_t *ttl = field_get(fields, "ttl");
    json_int_t seconds = json_integer_value(ttl);

    if (ttl != NULL && (seconds < 1 || seconds > TTL_MAX_SECONDS))
        return refuse(call, "ttl must be a whole number of seconds, from 1 to ten years");
    *ttl_ms = (uint64_t)seconds * 1000;
    json_object_del(fields, "ttl");
    return true;
}

static bool take_token(struct call *call, json_t *fields)
{
    struct slice token = slice_of_json(field_get(fields, "token"));
    uint8_t digest[TOKEN_DIGEST_SIZE];

    if (field_get(fields, "token") != NULL) {
        if (!token_is_valid(token))
            return refuse(call, "token must be a string of printable ASCII without spaces");
        if (field_get(fields, "token_sha256") != NULL)
            return refuse(call, "token and token_sha256 exclude each other");
        if (SHA256((const uint8_t *)token.data, token.size, digest) == NULL ||
            json_object_set_new(fields, "token_sha256", route_view_digest(digest)) != 0)
            return out_of_memory(call);
    }
    json_object_del(fields, "token");
    return true;
}

static bool fill_owner(struct call *call, json_t *fields)
{
    const char *owner = call->caller->owner;

    return owner == NULL || field_get(fields, "owner") != NULL ||
           json_object_set_new(fields, "owner", json_string(owner)) == 0 || out_of_memory(call);
}

static bool encode(const struct route_table *table, struct call *call, const json_t *fields,
                   struct slice *text)
{
    struct buffer buffer = { 0 };

    buffer_append_json(&buffer, fields);
    size_t size = buffer_size(&buffer);
    char *copy = buffer.failed ? NULL : call_alloc(call, size);

    if (copy != NULL)
        slice_copy(copy, buffer_view(&buffer));
    buffer_clear(&buffer);
    *text = (struct slice){ copy, size };
    if (copy == NULL)
        return out_of_memory(call);
    if (size <= table->max_record_size)
        return true;
    call_fail(call, CALL_TOO_LARGE, "the record has %zu bytes, but max-record-size is %zu", size,
              (size_t)table->max_record_size);
    return false;
}

/* The limits apply to the route as the proxy will read it, not to the JSON as it was sent. */
static bool check_route(const struct route_table *table, struct call *call, struct slice text)
{
    struct store_reply stored = { .result = STORE_OK, .value.string = text };
    struct error error = { "the record describes no route" };
    struct route *route;
    bool ok = false;

    if (route_table_decode(table, &stored, &route, &error) != RECORD_ROUTE)
        refuse(call, error.text);
    else if (!caller_owns(call->caller, route_owner(route)))
        call_fail(call, CALL_FORBIDDEN, "this token is limited to the owner %s",
                  call->caller->owner);
    else if (!caller_may_route_to(call->caller, route_address(route)))
        call_fail(call, CALL_FORBIDDEN,
                  "address must be an IP address within this token's networks, and %s is not",
                  route_address(route));
    else
        ok = true;
    route_release(route);
    return ok;
}

bool route_table_accept(const struct route_table *table, struct call *call, json_t *fields,
                        struct route_record *record)
{
    return check_names(call, fields) && check_depth(call, fields) && take_id(call, fields) &&
           take_ttl(call, fields, &record->ttl_ms) && take_token(call, fields) &&
           fill_owner(call, fields) && encode(table, call, fields, &record->text) &&
           check_route(table, call, record->text);
}
