/* `sandgate explain`. */
#include "admin/callers.h"
#include "app/commands.h"
#include "base/json_text.h"

static bool add_headers(struct cli *cli, json_t *headers)
{
    json_t *token = json_object_get(cli->options, "token"), *header;
    size_t index;

    json_array_foreach(json_object_get(cli->options, "header"), index, header)
    {
        struct slice value = slice_of_json(header), name = slice_trim(slice_split(&value, ':'));

        if (!slice_contains(slice_of_json(header), ':'))
            return error_set(&cli->error, "--header: expected 'Name: value'");
        if (json_object_setn_new(headers, name.data, name.size,
                                 json_sprintf("%.*s", SLICE_ARGS(value))) != 0)
            return false;
    }
    return token == NULL || json_object_set(headers, "e2b-traffic-access-token", token) == 0;
}

static bool print_steps(struct cli *cli, json_t *report)
{
    static const struct cli_column columns[] = {
        { "STEP", "step" }, { "RESULT", "ok" }, { "DETAIL", "detail" }, { 0 }
    };
    json_t *steps = json_object_get(report, "steps"), *step;
    size_t index;

    if (cli->wants_json)
        return cli_print_object(cli, json_incref(report));
    json_array_foreach(steps, index, step)
    {
        bool ok = json_is_true(json_object_get(step, "ok"));

        if (json_object_set_new(step, "ok", json_string(ok ? "ok" : "FAILED")) != 0)
            return false;
    }
    return cli_print_table(cli, columns, json_incref(steps));
}

static bool give_verdict(struct cli *cli, json_t *report)
{
    const char *reason;
    int code;

    if (json_is_true(json_object_get(report, "ok")))
        return true;
    if (json_unpack(report, "{s:{s:i,s:s}}", "error", "code", &code, "reason", &reason) != 0 ||
        !token_is_valid(slice_of(reason)))
        return error_set(&cli->error, "the request would be forwarded, but fail there");
    return error_set(&cli->error, "the request would get %d %s", code, reason);
}

static bool explain(struct cli *cli)
{
    json_t *question = json_pack("{s:s,s:O*,s:{}}", "url", cli->words[0], "method",
                                 json_object_get(cli->options, "method"), "headers");
    json_t *report = NULL;

    if (question == NULL)
        return error_set(&cli->error, "the URL must be UTF-8 text");
    if (add_headers(cli, json_object_get(question, "headers")))
        report = cli_call(cli, &(struct cli_request){ "POST", "/v1/explain", .body = question });
    bool ok = report != NULL && print_steps(cli, report) && give_verdict(cli, report);

    json_decref(report);
    json_decref(question);
    return ok;
}

static const struct cli_option options[] = {
    { "method", CLI_TEXT, "NAME", "The default is GET. Only a HEAD is ever sent." },
    { "header", CLI_WHOLE_TEXTS, "'NAME: VALUE'", "A header of the request. Repeatable." },
    { "token", CLI_TEXT, "TOKEN", "The traffic token of a private sandbox." },
    { 0 },
};

const struct cli_command explain_commands[] = {
    { "explain", "URL", "Show how a request would be routed, and whether it is answered.", explain,
      options },
    { 0 },
};
