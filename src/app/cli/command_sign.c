/* `sandgate sign`. */
#include <errno.h>
#include <stdio.h>

#include "admin/callers.h"
#include "app/commands.h"
#include "base/json_text.h"

/* A URL may be longer than the line of cli_print_outcome(). */
static bool print_url(struct cli *cli, const json_t *link)
{
    struct slice url = slice_of_json(json_object_get(link, "url"));

    if (!token_is_valid(url))
        return error_set(&cli->error, "%s answered with no URL", cli->server);
    return (puts(url.data) >= 0 && fflush(stdout) == 0) ||
           error_set(&cli->error, "cannot write the link: %s", strerror(errno));
}

static bool sign(struct cli *cli)
{
    uint16_t port;

    if (!port_parse(slice_of(cli->words[1]), &port))
        return error_set(&cli->error, "PORT must be a number from 1 to 65535");
    if (json_object_set_new(cli->options, "port", json_integer(port)) != 0)
        return false;
    json_t *link = cli_call(cli, &(struct cli_request){ "POST", "/v1/links/{id}", cli->words[0],
                                                        .body = cli->options });
    bool ok = link != NULL &&
              (cli->wants_json ? cli_print_object(cli, json_incref(link)) : print_url(cli, link));

    json_decref(link);
    return ok;
}

static const struct cli_option options[] = {
    { "ttl", CLI_SECONDS, "TIME", "The link works for this long (default: 1h)." },
    { "expires", CLI_NUMBER, "SECONDS", "Or until this Unix time." },
    { "path", CLI_TEXT, "PATH", "The page that it opens, with any query (default: /)." },
    { "domain", CLI_TEXT, "NAME[:PORT]", "The default is the gateway's first." },
    { "scheme", CLI_TEXT, "NAME", "https or http. The default is https, except under `dev`." },
    { 0 },
};

const struct cli_command sign_commands[] = {
    { "sign", "ID PORT", "Print a link that opens one port of a private sandbox.", sign, options },
    { 0 },
};
