/* The native route record. Unknown fields are ignored and null stands for absent, but a known field
 * that is wrong makes the whole record unreadable: a guess could open a private sandbox. */
#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/json_text.h"
#include "routes/format.h"

#define KEY_PREFIX "sandgate:route:"

enum {
    VERSION = 1
};

/* A draft, and the memory that it points to beyond the JSON's own. */
struct reading {
    struct route_draft draft;
    struct port_mapping *ports;
    uint16_t *public_ports, *tcp_ports;
    uint8_t token_digest[TOKEN_DIGEST_SIZE];
    struct error *error;
};

static bool is_between(const json_t *value, json_int_t least, json_int_t most)
{
    return json_is_integer(value) && json_integer_value(value) >= least &&
           json_integer_value(value) <= most;
}

static bool to_port(const json_t *value, uint16_t *port)
{
    *port = (uint16_t)json_integer_value(value);
    return is_between(value, 1, UINT16_MAX);
}

static bool read_text(const json_t *object, const char *name, struct slice *text,
                      struct error *error)
{
    const json_t *value = field_get(object, name);

    *text = slice_of_json(value);
    return value == NULL || json_is_string(value) || error_set(error, "%s must be a string", name);
}

/* A field that is one of two words, the first being its default. */
static bool read_choice(const json_t *record, const char *name, const char *usual,
                        const char *other, bool *is_other, struct error *error)
{
    const json_t *value = field_get(record, name);

    *is_other = slice_equals(slice_of_json(value), slice_of(other));
    return value == NULL || *is_other || slice_equals(slice_of_json(value), slice_of(usual)) ||
           error_set(error, "%s must be \"%s\" or \"%s\"", name, usual, other);
}

static bool read_scalars(const json_t *record, struct route_draft *draft, struct error *error)
{
    const json_t *node_port = field_get(record, "node_port"),
                 *protocol = field_get(record, "protocol");
    const json_t *max_requests = field_get(record, "max_requests");
    bool is_sandgate;

    if (node_port != NULL && !to_port(node_port, &draft->node_port))
        return error_set(error, "node_port must be a number from 1 to 65535");
    if (protocol != NULL && !route_protocol_parse(slice_of_json(protocol), &draft->protocol))
        return error_set(error, "protocol must be \"auto\", \"http1\", \"h2c\" or \"h2c-shared\"");
    if (max_requests != NULL && !is_between(max_requests, 0, UINT32_MAX))
        return error_set(error, "max_requests must be a number from 0 to %u", UINT32_MAX);
    draft->max_requests = (uint32_t)json_integer_value(max_requests);
    if (!read_choice(record, "node_kind", "e2b", "sandgate", &is_sandgate, error))
        return false;
    draft->node_kind = is_sandgate ? NODE_SANDGATE : NODE_E2B;
    return read_choice(record, "state", "running", "paused", &draft->paused, error) &&
           read_text(record, "address", &draft->address, error) &&
           read_text(record, "execution", &draft->execution, error) &&
           read_text(record, "node", &draft->node, error) &&
           read_text(record, "owner", &draft->owner, error) &&
           read_text(record, "host_mask", &draft->host_mask, error);
}

static bool read_token(const json_t *value, struct reading *reading)
{
    size_t size = 0;

    if (value == NULL)
        return true;
    reading->draft.token_digest = reading->token_digest;
    return (json_string_length(value) == 2 * (size_t)TOKEN_DIGEST_SIZE &&
            strspn(json_string_value(value), "0123456789abcdefABCDEF") ==
                json_string_length(value) &&
            OPENSSL_hexstr2buf_ex(reading->token_digest, TOKEN_DIGEST_SIZE, &size,
                                  json_string_value(value), '\0')) ||
           error_set(reading->error, "token_sha256 must be 64 hexadecimal digits");
}

static bool read_tls(const json_t *value, struct route_draft *draft, struct error *error)
{
    const json_t *verify = field_get(value, "verify");

    if (value != NULL && !json_is_boolean(value) && !json_is_object(value))
        return error_set(error, "tls must be true, false or an object");
    if (verify != NULL && !json_is_boolean(verify))
        return error_set(error, "tls.verify must be true or false");
    draft->tls = value != NULL && !json_is_false(value);
    draft->tls_skips_verify = json_is_false(verify);
    return read_text(value, "server_name", &draft->tls_server_name, error);
}

static bool read_mappings(json_t *object, struct reading *reading)
{
    struct route_draft *draft = &reading->draft;

    if (object == NULL)
        return true;
    draft->maps_ports = true;
    draft->ports = reading->ports = calloc(json_object_size(object) + 1, sizeof *reading->ports);
    if (reading->ports == NULL)
        return error_set(reading->error, "out of memory");
    bool valid = json_is_object(object);

    for (void *at = json_object_iter(object); valid && at != NULL;
         at = json_object_iter_next(object, at)) {
        struct port_mapping *mapping = &reading->ports[draft->port_count++];

        valid = port_parse(slice_of(json_object_iter_key(at)), &mapping->port) &&
                to_port(json_object_iter_value(at), &mapping->dial_port);
    }
    return valid ||
           error_set(reading->error, "ports must map ports to ports, as in {\"49983\": 20017}");
}

static bool read_ports(const json_t *record, const char *name, uint16_t **ports, size_t *count,
                       struct error *error)
{
    const json_t *array = field_get(record, name);

    if (array == NULL)
        return true;
    *count = json_array_size(array);
    *ports = calloc(*count + 1, sizeof **ports);
    if (*ports == NULL)
        return error_set(error, "out of memory");
    bool valid = json_is_array(array);

    for (size_t i = 0; valid && i < *count; i++)
        valid = to_port(json_array_get(array, i), &(*ports)[i]);
    return valid || error_set(error, "%s must be a list of numbers from 1 to 65535", name);
}

static struct route *read_record(const json_t *record, struct error *error)
{
    struct reading reading = { .error = error };
    struct route_draft *draft = &reading.draft;
    const json_t *version = field_get(record, "v");
    struct route *route = NULL;

    if (!json_is_object(record)) {
        error_set(error, "the record must be a JSON object");
    } else if (version != NULL && !is_between(version, VERSION, VERSION)) {
        error_set(error, "v must be %d: no other version of the record is known", VERSION);
    } else if (read_scalars(record, draft, error) &&
               read_token(field_get(record, "token_sha256"), &reading) &&
               read_tls(field_get(record, "tls"), draft, error) &&
               read_mappings(field_get(record, "ports"), &reading) &&
               read_ports(record, "public_ports", &reading.public_ports, &draft->public_port_count,
                          error) &&
               read_ports(record, "tcp_ports", &reading.tcp_ports, &draft->tcp_port_count, error)) {
        draft->public_ports = reading.public_ports;
        draft->tcp_ports = reading.tcp_ports;
        route = route_make(draft, error);
    }
    free(reading.ports);
    free(reading.public_ports);
    free(reading.tcp_ports);
    return route;
}

static enum record_result decode(const void *context, const struct store_value *record,
                                 struct route **route, struct error *error)
{
    struct slice text = record->string;
    json_error_t where;

    /* The record may have come straight from a file. */
    if (slice_starts_with(text, SLICE("\xef\xbb\xbf")))
        text = slice_skip(text, 3);
    json_t *json = json_loadb(text.size > 0 ? text.data : "", text.size,
                              JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &where);

    if (json == NULL) {
        /* The parser's own words quote the record. */
        error_set(error, "%s at byte %d",
                  json_error_code(&where) == json_error_duplicate_key
                      ? "the record has a field twice"
                      : "the record is not valid JSON",
                  where.position);
        return RECORD_UNREADABLE;
    }
    *route = read_record(json, error);
    json_decref(json);
    return *route == NULL ? RECORD_UNREADABLE : RECORD_ROUTE;
}

const struct route_format native_route_format = { .key_prefix = KEY_PREFIX, .decode = decode };

bool native_route_preset_local(struct embedded *embedded)
{
    return embedded_preset(embedded, SLICE(KEY_PREFIX "local"),
                           SLICE("{\"address\":\"localhost\"}"));
}
