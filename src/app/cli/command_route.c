/* `sandgate route`. */
#include "app/commands.h"

#define ROUTE_PATH "/v1/routes/{id}"

/* Two flags stand for fields of the `tls` object. */
static bool fold_tls_flags(json_t *record)
{
    json_t *name = json_object_get(record, "tls_server_name");
    bool skips = json_object_get(record, "tls_skip_verify") != NULL;

    if (name == NULL && !skips)
        return true;
    json_t *tls = json_pack("{s:O*,s:b}", "server_name", name, "verify", !skips);

    json_object_del(record, "tls_server_name");
    json_object_del(record, "tls_skip_verify");
    return json_object_set_new(record, "tls", tls) == 0;
}

static bool set_route(struct cli *cli)
{
    json_t *record = json_pack("{s:s}", "address", cli->words[1]);

    if (record == NULL)
        return error_set(&cli->error, "the address must be an IP address or a host name");
    struct cli_request request = { "PUT", ROUTE_PATH, cli->words[0], .body = record };
    bool ok = json_object_update(record, cli->options) == 0 && fold_tls_flags(record) &&
              cli_print_object(cli, cli_call(cli, &request));

    json_decref(record);
    return ok;
}

static bool get_route(struct cli *cli)
{
    return cli_print_object(
        cli, cli_call(cli, &(struct cli_request){ "GET", ROUTE_PATH, cli->words[0] }));
}

static bool delete_route(struct cli *cli)
{
    const char *id = cli->words[0];
    json_t *reply = cli_call(cli, &(struct cli_request){ "DELETE", ROUTE_PATH, id, cli->options });
    bool ok = reply != NULL &&
              cli_print_outcome(cli, json_pack("{s:s}", "deleted", id), "Deleted %s.", id);

    json_decref(reply);
    return ok;
}

static bool list_routes(struct cli *cli)
{
    static const struct cli_column columns[] = {
        { "ID", "id" },
        { "ADDRESS", "address" },
        { "NODE-PORT", "node_port", true },
        { "PORTS", "ports", true },
        { "OWNER", "owner", true },
        { "EXECUTION", "execution", true },
        { "STATE", "state", true },
        { "TTL", "ttl", true },
        { "PROBLEM", "unreadable", true },
        { 0 },
    };

    return cli_list(cli, &(struct cli_request){ "GET", "/v1/routes", .query = cli->options },
                    "routes", columns);
}

static bool export_routes(struct cli *cli)
{
    return cli_export(cli, &(struct cli_request){ "GET", "/v1/routes", .query = cli->options },
                      "routes", cli->words[0]);
}

static const struct cli_option record_options[] = {
    { "ports", CLI_NUMBER_MAP, "PORT=PORT,...", "Only these ports, each mapped to one to dial." },
    { "node-port", CLI_NUMBER, "PORT", "A node proxy here takes every port." },
    { "node-kind", CLI_TEXT, "KIND", "That proxy is e2b (default) or sandgate." },
    { "protocol", CLI_TEXT, "NAME", "auto (default), http1, h2c or h2c-shared." },
    { "ttl", CLI_SECONDS, "TIME", "Expire after this long, such as 10m." },
    { "execution", CLI_TEXT, "ID", "This run of the sandbox." },
    { "node", CLI_TEXT, "ID", "The node that has it." },
    { "owner", CLI_TEXT, "NAME", "Its tenant." },
    { "state", CLI_TEXT, "STATE", "running (default) or paused." },
    { "token", CLI_TEXT, "TOKEN", "Make it private. Only a digest is stored." },
    { "public-ports", CLI_NUMBERS, "PORT,...", "These need no token." },
    { "tcp-ports", CLI_NUMBERS, "PORT,...", "These take raw TCP." },
    { "host-mask", CLI_TEXT, "HOST", "The Host to send; may have ${PORT} in it." },
    { "max-requests", CLI_NUMBER, "N", "Requests in flight, on each replica." },
    { "tls", CLI_SWITCH, NULL, "Speak TLS to the address." },
    { "tls-server-name", CLI_TEXT, "NAME", "The same, expecting this name." },
    { "tls-skip-verify", CLI_SWITCH, NULL, "The same, taking any certificate." },
    { 0 },
};

static const struct cli_option filter_options[] = {
    { "prefix", CLI_TEXT, "TEXT", "Only IDs that begin with this." },
    { "owner", CLI_TEXT, "NAME", "Only this tenant's." },
    { "node", CLI_TEXT, "ID", "Only this node's." },
    { 0 },
};

static const struct cli_option delete_options[] = {
    { "execution", CLI_TEXT, "ID", "Only if the route is for this run." },
    { 0 },
};

const struct cli_command route_commands[] = {
    { "route set", "ID ADDRESS", "Create or replace a sandbox's route.", set_route,
      record_options },
    { "route get", "ID", "Show a route.", get_route },
    { "route list", "", "List the routes.", list_routes, filter_options },
    { "route delete", "ID", "Delete a route.", delete_route, delete_options },
    { "route import", "FILE", "Set the routes in a file of JSON; - is standard input.",
      command_import_routes },
    { "route export", "[FILE]", "Write the routes, one JSON object a line.", export_routes,
      filter_options },
    { 0 },
};
