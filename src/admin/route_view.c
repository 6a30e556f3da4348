#include "admin/route_view.h"

#include <stdio.h>

#include "base/json_text.h"

json_t *route_view_digest(const uint8_t *digest)
{
    static const char digits[] = "0123456789abcdef";
    char text[2 * TOKEN_DIGEST_SIZE];

    for (size_t i = 0; i < TOKEN_DIGEST_SIZE; i++) {
        text[2 * i] = digits[digest[i] >> 4];
        text[2 * i + 1] = digits[digest[i] & 15];
    }
    return json_stringn_nocheck(text, sizeof text);
}

json_t *route_view_of_fields(struct slice id, json_t *fields, uint64_t ttl_ms)
{
    json_t *view = json_pack("{s:o}", "id", printable_json(id));

    without_nulls(fields);
    /* Whoever wrote straight to the store may have used these names for something else. */
    json_object_del(fields, "ttl");
    json_object_del(fields, "token");
    json_object_del(fields, "unreadable");
    if (json_object_update_missing(view, fields) != 0 ||
        (ttl_ms > 0 && json_object_set_new(
                           view, "ttl", json_integer((json_int_t)((ttl_ms + 999) / 1000))) != 0)) {
        json_decref(view);
        view = NULL;
    }
    json_decref(fields);
    return view;
}

static bool add_ports(json_t *fields, const struct route *route)
{
    size_t count;
    const struct port_mapping *mappings = route_mappings(route, &count);
    json_t *ports = json_object();
    bool ok = json_object_set_new(fields, "ports", ports) == 0;

    for (size_t i = 0; ok && i < count; i++) {
        char name[DECIMAL_SIZE];

        snprintf(name, sizeof name, "%u", mappings[i].port);
        ok = json_object_set_new(ports, name, json_integer(mappings[i].dial_port)) == 0;
    }
    return ok;
}

static json_t *translate(const struct route *route)
{
    const uint8_t *digest = route_token_digest(route);
    json_t *fields = json_pack("{s:s,s:s,s:s,s:s*,s:s*,s:s*,s:s*}", "address", route_address(route),
                               "protocol", route_protocol_name(route_protocol(route)), "state",
                               route_is_paused(route) ? "paused" : "running", "execution",
                               route_execution(route), "node", route_node(route), "owner",
                               route_owner(route), "host_mask", route_host_mask(route));

    if ((route_node_port(route) == 0 ||
         json_object_set_new(fields, "node_port", json_integer(route_node_port(route))) == 0) &&
        (digest == NULL ||
         json_object_set_new(fields, "token_sha256", route_view_digest(digest)) == 0) &&
        (!route_maps_ports(route) || add_ports(fields, route)))
        return fields;
    json_decref(fields);
    return NULL;
}

json_t *route_view(const struct route_table *table, struct slice id,
                   const struct store_value *stored, const struct route *route)
{
    struct slice text = slice_without_bom(stored->string);

    return route_view_of_fields(
        id, table->read_only ? translate(route) : json_loadb(text.data, text.size, 0, NULL),
        stored->ttl_ms);
}
