/* /v1/nodes. */
#include "admin/fleet_api.h"
#include "admin/fleet_fields.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/json_text.h"

#define REPORT_FIELDS                                                                              \
    "address,node_port,node_kind,cpus,memory_mib,status,labels,cpu_percent,boot_id,sequence,"      \
    "sandboxes,allocated"

static json_t *view_amount(struct amount amount)
{
    return json_pack("{s:I,s:I}", "cpus", (json_int_t)amount.cpus, "memory_mib",
                     (json_int_t)amount.memory_mib);
}

static json_t *view_labels(struct slice labels)
{
    json_t *array = json_array();

    while (labels.size > 0) {
        if (json_array_append_new(array, printable_json(slice_split(&labels, ','))) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

/* Takes both. NULL unless they could be joined. */
static json_t *join(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *view_node(const struct fleet_result *result)
{
    const struct node_view *view = result->node;
    const struct node *node = view->node;
    json_t *object =
        json_pack("{s:o,s:s}", "id", printable_json(result->id), "address", node->address);

    if (node->node_port != 0)
        object = join(object, json_pack("{s:i,s:s}", "node_port", node->node_port, "node_kind",
                                        node->kind == NODE_SANDGATE ? "sandgate" : "e2b"));
    object = join(object, view_amount(node->capacity));
    object =
        join(object,
             json_pack("{s:s,s:o,s:i}", "status", node->draining ? "draining" : "ready", "labels",
                       view_labels(slice_of(node->labels)), "cpu_percent", (int)node->cpu_percent));
    if (node->boot_id[0] != '\0')
        object = join(object, json_pack("{s:s,s:I}", "boot_id", node->boot_id, "sequence",
                                        (json_int_t)node->sequence));
    if (result->ignored)
        object = join(object, json_pack("{s:b}", "ignored", true));
    return join(object,
                json_pack("{s:o,s:o,s:o,s:I,s:b}", "allocated", view_amount(view->allocated),
                          "uncommitted", view_amount(view->uncommitted), "ceiling",
                          view_amount(view->ceiling), "report_age",
                          (json_int_t)size_minus(clock_unix_ms(), node->reported_at) / 1000,
                          "silent", view->silent));
}

static void reply_with_node(void *owner, const struct fleet_result *result)
{
    if (result->outcome == FLEET_OK)
        call_reply(owner, 200, view_node(result));
    else
        call_fail_fleet(owner, result);
}

/* The address is checked as that of the routes which will lead to it. */
static bool read_address(const json_t *body, struct node *node, struct error *error)
{
    struct route_draft draft = { slice_of_json(field_get(body, "address")) };
    uint64_t port = 0;
    bool is_sandgate = false;

    if (draft.address.size == 0)
        return error_set(error, "address must be a string: an IP address or a host name");
    if ((field_get(body, "node_port") != NULL &&
         !field_read_number(body, "node_port", 1, UINT16_MAX, &port, error)) ||
        !field_read_either(body, "node_kind", "e2b", "sandgate", &is_sandgate, error))
        return false;
    if (port == 0 && field_get(body, "node_kind") != NULL)
        return error_set(error, "node_kind needs node_port");
    struct route *route = route_make(&draft, error);

    if (route == NULL)
        return false;
    INVARIANT(text_copy(node->address, sizeof node->address, slice_of(route_address(route))));
    node->node_port = (uint16_t)port;
    node->kind = is_sandgate ? NODE_SANDGATE : NODE_E2B;
    route_release(route);
    return true;
}

static bool read_cpu_percent(const json_t *body, struct node *node, struct error *error)
{
    const json_t *value = field_get(body, "cpu_percent");
    double percent = json_number_value(value);

    if (value != NULL && (!json_is_number(value) || percent < 0 || percent > 100))
        return error_set(error, "cpu_percent must be a number from 0 to 100");
    node->cpu_percent = (uint64_t)percent;
    return true;
}

static bool read_numbering(const json_t *body, struct node *node, struct error *error)
{
    struct slice boot_id = { 0 };

    if ((field_get(body, "boot_id") == NULL) != (field_get(body, "sequence") == NULL))
        return error_set(error, "boot_id and sequence need each other");
    return field_read_word(body, "boot_id", &boot_id, error) &&
           text_copy(node->boot_id, sizeof node->boot_id, boot_id) &&
           (boot_id.size == 0 ||
            field_read_number(body, "sequence", 0, INT64_MAX, &node->sequence, error));
}

/* Folds the ID into *ids, and moves that on. */
static bool read_run(const json_t *item, struct listed_run *run, char **ids, struct error *error)
{
    struct slice id = slice_of_json(field_get(item, "id"));

    if (!sandbox_id_fold(id, *ids))
        return error_set(error, "id is not valid: " SANDBOX_ID_RULE);
    run->sandbox = (struct slice){ *ids, id.size };
    *ids += id.size;
    if (field_get(item, "execution") == NULL)
        return error_set(error, "execution is missing");
    return field_read_word(item, "execution", &run->execution, error) &&
           field_read_amount(item, 0, &run->amount, error);
}

static bool read_runs(const json_t *list, struct node_report *report, struct error *error)
{
    char *ids = (char *)(report->runs + report->run_count);

    if (!json_is_array(list))
        return error_set(error, "sandboxes must be an array");
    for (size_t i = 0; i < report->run_count; i++) {
        if (!read_run(json_array_get(list, i), &report->runs[i], &ids, error))
            return error_set(error, "sandboxes[%zu]: %s", i, error->text);
    }
    const struct listed_run *twice = report_sort(report);

    return twice == NULL || error_set(error, "sandboxes lists the same execution of %.*s twice",
                                      SLICE_ARGS(twice->sandbox));
}

static bool read_contents(const json_t *body, struct node_report *report, struct error *error)
{
    const json_t *list = field_get(body, "sandboxes"), *totals = field_get(body, "allocated");

    if ((list == NULL) == (totals == NULL))
        return error_set(error, "a report needs either sandboxes, which may be [], or allocated");
    if (list != NULL)
        return read_runs(list, report, error);
    report->node.totals_only = true;
    return field_read_amount(totals, 0, &report->totals, error) ||
           error_set(error, "allocated: %s", error->text);
}

static bool read_report(json_t *body, struct node_report *report, struct error *error)
{
    struct node *node = &report->node;

    return fields_are_known(body, REPORT_FIELDS, error) && read_address(body, node, error) &&
           field_read_amount(body, 0, &node->capacity, error) &&
           field_read_either(body, "status", "ready", "draining", &node->draining, error) &&
           field_read_words(body, "labels", node->labels, sizeof node->labels, error) &&
           read_cpu_percent(body, node, error) && read_numbering(body, node, error) &&
           read_contents(body, report, error);
}

/* With room behind it for the runs, and then for their IDs. */
static struct node_report *report_new(struct call *call)
{
    const json_t *list = field_get(call->body, "sandboxes");
    size_t count = json_array_size(list), size = count * sizeof(struct listed_run);

    for (size_t i = 0; i < count; i++)
        size += json_string_length(field_get(json_array_get(list, i), "id"));
    struct node_report *report = call_alloc(call, sizeof *report + size);

    if (report != NULL) {
        report->runs = (struct listed_run *)(report + 1);
        report->run_count = count;
    }
    return report;
}

static void put_node(struct call *call)
{
    struct fleet *fleet = fleet_of(call);
    struct error error;

    if (fleet == NULL)
        return;
    struct node_report *report = report_new(call);

    if (report == NULL)
        call_fail_memory(call);
    else if (!read_report(call->body, report, &error))
        call_fail(call, CALL_BAD_REQUEST, "%s", error.text);
    else
        fleet_report(fleet, call->id, report, reply_with_node, call);
}

static void get_node(struct call *call)
{
    struct fleet *fleet = fleet_of(call);

    if (fleet != NULL)
        fleet_get_node(fleet, call->id, reply_with_node, call);
}

static void delete_node(struct call *call)
{
    struct fleet *fleet = fleet_of(call);

    if (fleet != NULL)
        fleet_remove_node(fleet, call->id, fleet_reply_empty, call);
}

static void list_nodes(struct call *call)
{
    static const struct fleet_listing listing = { "nodes", fleet_list_nodes, NULL, view_node };

    fleet_list(call, &listing);
}

const struct admin_endpoint node_endpoints[] = {
    { "GET", "/v1/nodes", list_nodes, 0, "cursor,limit" },
    { "GET", "/v1/nodes/{name}", get_node },
    { "PUT", "/v1/nodes/{name}", put_node, ENDPOINT_NEEDS_BODY },
    { "DELETE", "/v1/nodes/{name}", delete_node },
    { 0 },
};
