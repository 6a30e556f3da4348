/* The native route record. A route keeps the promises of route.h, says what its JSON says, and
 * does not depend on the order or spacing of that JSON. */
#include <jansson.h>
#include <stdlib.h>

#include "fuzz.h"
#include "http/syntax.h"
#include "routes/format.h"

static struct route *decode(struct slice text)
{
    struct route *route = NULL;
    struct error error = { "" };
    enum record_result result = native_route_format.decode(
        native_route_format.context, &(struct store_value){ .string = text }, &route, &error);

    INVARIANT(result == RECORD_ROUTE ? route != NULL
                                     : result == RECORD_UNREADABLE && error.text[0] != '\0');
    return result == RECORD_ROUTE ? route : NULL;
}

static void check_text(const char *text, const json_t *json)
{
    INVARIANT(slice_equals(slice_of(text), slice_of(json_string_value(json))));
    INVARIANT(slice_of(text).size < HOST_NAME_SIZE);
    for (; text != NULL && *text != '\0'; text++)
        INVARIANT(*text >= ' ' && *text <= '~');
}

static void check_mask(struct slice mask)
{
    while (mask.size > 0) {
        bool is_port = slice_starts_with(mask, SLICE("${PORT}"));

        INVARIANT(is_port || is_authority(slice_first(mask, 1)));
        mask = slice_skip(mask, is_port ? strlen("${PORT}") : 1);
    }
}

static bool lists(const json_t *array, json_int_t port)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_integer_value(json_array_get(array, i)) == port)
            return true;
    }
    return false;
}

static void check_port_list(const struct route *route, const json_t *array,
                            bool (*has)(const struct route *route, uint16_t port))
{
    INVARIANT(has(route, 80) == lists(array, 80));
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_int_t port = json_integer_value(json_array_get(array, i));

        INVARIANT(port >= 1 && port <= UINT16_MAX && has(route, (uint16_t)port));
        INVARIANT(has(route, (uint16_t)(port - 1)) == lists(array, port - 1));
    }
}

static bool is_given(const json_t *value)
{
    return value != NULL && !json_is_null(value);
}

static void check_route(const struct route *route, json_t *record)
{
    json_t *ports = json_object_get(record, "ports"), *tls = json_object_get(record, "tls");
    struct slice address = slice_of(route_address(route));

    INVARIANT(address.size > 0 && address.size < HOST_NAME_SIZE && is_authority(address));
    INVARIANT(route_node_port(route) == json_integer_value(json_object_get(record, "node_port")));
    INVARIANT(route_max_requests(route) ==
              json_integer_value(json_object_get(record, "max_requests")));
    INVARIANT((route_token_digest(route) != NULL) ==
              is_given(json_object_get(record, "token_sha256")));
    INVARIANT(route_uses_tls(route) == (is_given(tls) && !json_is_false(tls)));
    INVARIANT(route_tls_skips_verify(route) == json_is_false(json_object_get(tls, "verify")));
    check_text(route_execution(route), json_object_get(record, "execution"));
    check_text(route_owner(route), json_object_get(record, "owner"));
    check_text(route_node(route), json_object_get(record, "node"));
    check_text(route_host_mask(route), json_object_get(record, "host_mask"));
    check_mask(slice_of(route_host_mask(route)));
    check_port_list(route, json_object_get(record, "public_ports"), route_port_is_public);
    check_port_list(route, json_object_get(record, "tcp_ports"), route_port_is_tcp);
    INVARIANT(route_maps_ports(route) == is_given(ports));
    for (void *at = json_object_iter(ports); at != NULL; at = json_object_iter_next(ports, at)) {
        INVARIANT(route_dial_port(route, (uint16_t)strtoul(json_object_iter_key(at), NULL, 10)) ==
                  json_integer_value(json_object_iter_value(at)));
    }
}

static void check_respelling(const struct route *route, json_t *record)
{
    json_object_set_new(record, "address", json_string(route_address(route)));

    char *text = json_dumps(record, JSON_SORT_KEYS | JSON_INDENT(1));
    struct route *again = decode(slice_of(text));

    INVARIANT(again != NULL && route_is_same_run(route, again));
    check_route(again, record);
    route_release(again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = { (const char *)data, size };
    struct route *route = decode(text);

    if (route == NULL)
        return 0;
    text = slice_skip(text, slice_starts_with(text, SLICE("\xef\xbb\xbf")) ? 3 : 0);

    json_t *record = json_loadb(text.data, text.size, 0, NULL);

    INVARIANT(json_is_object(record));
    check_route(route, record);
    check_respelling(route, record);
    json_decref(record);
    route_release(route);
    return 0;
}
