/* E2B: its API writes a catalogue entry for each running sandbox, which names the node that has it.
 * Old hosts carry a client ID after the sandbox's. */
#include <ctype.h>
#include <jansson.h>

#include "profiles/profile.h"

/* Without white space at its ends, line breaks included, as E2B reads it. */
static struct slice string_field(const json_t *entry, const char *name)
{
    const json_t *field = json_object_get(entry, name);
    struct slice text = { json_string_value(field), json_string_length(field) };

    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = slice_skip(text, 1);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

static enum record_result decode_entry(const struct profile_options *options, const json_t *entry,
                                       struct route **route, struct error *error)
{
    struct route_draft draft = {
        .address = string_field(entry, "orchestrator_ip"),
        .node_port = options->node_port,
        .node_kind = NODE_E2B,
        .protocol = options->node_protocol,
        .execution = string_field(entry, "execution_id"),
        .node = string_field(entry, "orchestrator_id"),
    };

    if (!json_is_string(json_object_get(entry, "orchestrator_ip"))) {
        error_set(error, "the record is not a JSON object with a string orchestrator_ip");
        return RECORD_UNREADABLE;
    }
    if (draft.address.size == 0)
        return RECORD_NO_ROUTE;
    *route = route_make(&draft, error);
    return *route == NULL ? RECORD_UNREADABLE : RECORD_ROUTE;
}

static enum record_result decode(const void *options, const struct store_value *record,
                                 struct route **route, struct error *error)
{
    json_t *entry =
        json_loadb(record->string.data, record->string.size, JSON_REJECT_DUPLICATES, NULL);
    enum record_result result = decode_entry(options, entry, route, error);

    json_decref(entry);
    return result;
}

struct route_format e2b_catalog_format(const struct profile_options *options)
{
    return (struct route_format){
        .key_prefix = "sandbox:catalog:", .decode = decode, .context = options
    };
}
