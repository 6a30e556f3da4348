/* `sandgate node`, `place`, `commit` and `release`. */
#include "app/commands.h"
#include "base/slice.h"

#define NODE_PATH "/v1/nodes/{id}"
#define PLACEMENT_PATH "/v1/placements/{id}"

/* Takes the option out of those that make the body, and says whether it was there. */
static bool take_switch(struct cli *cli, const char *name)
{
    return json_object_del(cli->options, name) == 0;
}

/* For a reply that has no body. */
static bool call_and_confirm(struct cli *cli, const struct cli_request *request, const char *key,
                             const char *verb)
{
    json_t *reply = cli_call(cli, request);
    bool ok = reply != NULL && cli_print_outcome(cli, json_pack("{s:s}", key, request->id),
                                                 "%s %s.", verb, request->id);

    json_decref(reply);
    return ok;
}

/* NULL unless it reads ID/EXECUTION/CPUS/MIB. */
static json_t *parse_run(struct slice text)
{
    struct slice id = slice_split(&text, '/'), execution = slice_split(&text, '/');
    uint64_t cpus, memory_mib;

    if (!slice_to_number(slice_split(&text, '/'), INT64_MAX, &cpus) ||
        !slice_to_number(text, INT64_MAX, &memory_mib))
        return NULL;
    return json_pack("{s:s%,s:s%,s:I,s:I}", "id", id.data, id.size, "execution", execution.data,
                     execution.size, "cpus", (json_int_t)cpus, "memory_mib",
                     (json_int_t)memory_mib);
}

static bool report_node(struct cli *cli)
{
    json_t *body = cli->options, *runs = json_object_get(body, "sandboxes");

    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *run = parse_run(slice_of(json_string_value(json_array_get(runs, i))));

        if (json_array_set_new(runs, i, run) != 0)
            return error_set(&cli->error, "each of --sandboxes must read ID/EXECUTION/CPUS/MIB");
    }
    if (json_object_set_new(body, "address", json_string(cli->words[1])) != 0)
        return error_set(&cli->error, "the address must be an IP address or a host name");
    if (runs == NULL && json_object_get(body, "allocated") == NULL &&
        json_object_set_new(body, "sandboxes", json_array()) != 0)
        return false;
    return cli_print_object(
        cli, cli_call(cli, &(struct cli_request){ "PUT", NODE_PATH, cli->words[0], .body = body }));
}

static bool get_node(struct cli *cli)
{
    return cli_print_object(
        cli, cli_call(cli, &(struct cli_request){ "GET", NODE_PATH, cli->words[0] }));
}

static bool list_nodes(struct cli *cli)
{
    static const struct cli_column columns[] = {
        { "ID", "id" },
        { "ADDRESS", "address" },
        { "STATUS", "status" },
        { "SILENT", "silent" },
        { "CPUS", "allocated.cpus" },
        { "CPU-CEILING", "ceiling.cpus" },
        { "MIB", "allocated.memory_mib" },
        { "MIB-CEILING", "ceiling.memory_mib" },
        { "LABELS", "labels" },
        { 0 },
    };

    return cli_list(cli, &(struct cli_request){ "GET", "/v1/nodes" }, "nodes", columns);
}

static bool list_placements(struct cli *cli)
{
    static const struct cli_column columns[] = {
        { "ID", "id" },
        { "NODE", "node" },
        { "EXECUTION", "execution" },
        { "CPUS", "cpus" },
        { "MIB", "memory_mib" },
        { "OWNER", "owner" },
        { "STATE", "state" },
        { 0 },
    };

    if (cli->words[0] != NULL &&
        json_object_set_new(cli->options, "node", json_string(cli->words[0])) != 0)
        return error_set(&cli->error, "that is not the ID of a node");
    return cli_list(cli, &(struct cli_request){ "GET", "/v1/placements", .query = cli->options },
                    "placements", columns);
}

static bool delete_node(struct cli *cli)
{
    return call_and_confirm(cli, &(struct cli_request){ "DELETE", NODE_PATH, cli->words[0] },
                            "deleted", "Deleted");
}

/* Takes the placement. */
static json_t *commit_run(struct cli *cli, json_t *placement)
{
    json_t *query = json_pack("{s:O}", "execution", json_object_get(placement, "execution"));
    struct cli_request request = { "POST", PLACEMENT_PATH "/commit", cli->words[0], query };
    json_t *committed = query == NULL ? NULL : cli_call(cli, &request);

    json_decref(query);
    json_decref(placement);
    return committed;
}

static bool place(struct cli *cli)
{
    bool commits = take_switch(cli, "commit");
    json_t *placement = cli_call(
        cli, &(struct cli_request){ "PUT", PLACEMENT_PATH, cli->words[0], .body = cli->options });

    return cli_print_object(cli,
                            commits && placement != NULL ? commit_run(cli, placement) : placement);
}

static bool commit(struct cli *cli)
{
    struct cli_request request = { "POST", PLACEMENT_PATH "/commit", cli->words[0], cli->options };

    return cli_print_object(cli, cli_call(cli, &request));
}

static bool release(struct cli *cli)
{
    struct cli_request request = { "DELETE", PLACEMENT_PATH, cli->words[0], cli->options };

    if (!take_switch(cli, "pause"))
        return call_and_confirm(cli, &request, "released", "Released");
    request.method = "POST";
    request.path = PLACEMENT_PATH "/pause";
    return call_and_confirm(cli, &request, "paused", "Paused");
}

static const struct cli_option report_options[] = {
    { "cpus", CLI_NUMBER, "N", "Its processors. Required." },
    { "memory-mib", CLI_NUMBER, "N", "Its memory. Required." },
    { "sandboxes", CLI_TEXTS, "ID/EXECUTION/CPUS/MIB,...", "What it runs; by default nothing." },
    { "allocated", CLI_NUMBER_MAP, "cpus=N,memory_mib=N", "Only the totals of what it runs." },
    { "node-port", CLI_NUMBER, "PORT", "A node proxy here takes every port." },
    { "node-kind", CLI_TEXT, "KIND", "That proxy is e2b (default) or sandgate." },
    { "status", CLI_TEXT, "STATUS", "ready (default) or draining." },
    { "labels", CLI_TEXTS, "LABEL,...", "What placements may ask for." },
    { "cpu-percent", CLI_NUMBER, "N", "How busy it is." },
    { "boot-id", CLI_TEXT, "ID", "This start of the node." },
    { "sequence", CLI_NUMBER, "N", "The number of this report since then." },
    { 0 },
};

static const struct cli_option place_options[] = {
    { "cpus", CLI_NUMBER, "N", "The processors that it needs. Required." },
    { "memory-mib", CLI_NUMBER, "N", "The memory that it needs. Required." },
    { "execution", CLI_TEXT, "ID", "This run of the sandbox; made up by default." },
    { "owner", CLI_TEXT, "NAME", "Its tenant." },
    { "labels", CLI_TEXTS, "LABEL,...", "The node must have all of these." },
    { "prefer", CLI_TEXT, "NODE", "Take this node if it will do." },
    { "avoid", CLI_TEXTS, "NODE,...", "Never take these." },
    { "commit", CLI_SWITCH, NULL, "Also publish the route." },
    { 0 },
};

static const struct cli_option commit_options[] = {
    { "execution", CLI_TEXT, "ID", "Only if the placement is for this run." },
    { 0 },
};

static const struct cli_option release_options[] = {
    { "execution", CLI_TEXT, "ID", "Only if the placement is for this run." },
    { "pause", CLI_SWITCH, NULL, "Keep the route, marked as paused." },
    { 0 },
};

const struct cli_command fleet_commands[] = {
    { "node report", "ID ADDRESS", "Send a node's report.", report_node, report_options },
    { "node get", "ID", "Show a node, and what it has given out.", get_node },
    { "node list", "", "List the nodes.", list_nodes },
    { "node placed", "[ID]", "List the placements on a node, or on all.", list_placements },
    { "node delete", "ID", "Forget a node until it reports again.", delete_node },
    { "place", "ID", "Choose a node for a sandbox, and count it there.", place, place_options },
    { "commit", "ID", "Publish the route of a sandbox that was placed.", commit, commit_options },
    { "release", "ID", "Remove a sandbox's route, and give its resources back.", release,
      release_options },
    { 0 },
};
