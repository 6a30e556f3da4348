#include "profiles/e2b/catalog.h"

#include "base/json_text.h"

enum record_result e2b_route_to(const struct e2b_nodes *nodes, struct slice address,
                                struct slice execution, struct slice node, struct route **route,
                                struct error *error)
{
    struct route_draft draft = {
        .address = slice_trim_space(address),
        .node_port = nodes->port,
        .node_kind = NODE_E2B,
        .protocol = nodes->protocol,
        .execution = slice_trim_space(execution),
        .node = slice_trim_space(node),
    };

    if (draft.address.size == 0)
        return RECORD_NO_ROUTE;
    *route = route_make(&draft, error);
    return *route == NULL ? RECORD_UNREADABLE : RECORD_ROUTE;
}

static enum record_result decode(const void *nodes, const struct store_value *record,
                                 struct route **route, struct error *error)
{
    json_t *entry =
        json_loadb(record->string.data, record->string.size, JSON_REJECT_DUPLICATES, NULL);
    struct slice address = json_text_at(entry, "orchestrator_ip");
    enum record_result result = RECORD_UNREADABLE;

    if (address.data == NULL)
        error_set(error, "the record is not a JSON object with a string orchestrator_ip");
    else
        result = e2b_route_to(nodes, address, json_text_at(entry, "execution_id"),
                              json_text_at(entry, "orchestrator_id"), route, error);
    json_decref(entry);
    return result;
}

struct route_format e2b_catalog_format(const struct e2b_nodes *nodes)
{
    return (struct route_format){
        .key_prefix = "sandbox:catalog:", .decode = decode, .context = nodes
    };
}
