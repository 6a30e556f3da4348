/* `sandgate tunnel`: reads its arguments. */
#include <stdio.h>
#include <stdlib.h>

#include "admin/callers.h"
#include "app/cli/tunnel_ends.h"
#include "app/commands.h"
#include "app/sources.h"
#include "app/whole_file.h"

enum {
    CONNECT_TIMEOUT_MS = 10000,
    /* Long enough for a paused sandbox to wake. */
    TIMEOUT_DEFAULT_SECONDS = 120,
    BUFFER_BUDGET = 256 * 1024 * 1024,
    TEXT_SIZE = 2 * HOST_NAME_SIZE,
};

/* NULL if it was not given. */
static const char *option_text(const struct cli *cli, const char *name)
{
    return json_string_value(json_object_get(cli->options, name));
}

static bool parse_origin(const char *scheme, const char *rest, struct http_origin *origin)
{
    char url[TEXT_SIZE];
    struct error ignored;

    snprintf(url, sizeof url, "%s%s", scheme, rest);
    return value_http_origin.parse(url, origin, &ignored);
}

static bool read_sandbox(struct cli *cli, struct http_origin *sandbox)
{
    const char *word = cli->words[0];

    return (parse_origin(strstr(word, "://") == NULL ? "https://" : "", word, sandbox) &&
            strchr(sandbox->host, '-') != NULL) ||
           error_set(&cli->error, "URL must name a sandbox's port and have no path, such as "
                                  "https://22-abc.sandboxes.example.com");
}

/* RFC 6761 keeps such names for this machine, but not every resolver knows that. */
static bool is_under_localhost(const char *host)
{
    const char *last_dot = strrchr(host, '.');

    return last_dot != NULL && strcmp(last_dot, ".localhost") == 0;
}

static bool read_gateway(struct cli *cli, const struct http_origin *sandbox,
                         struct http_origin *gateway)
{
    const char *given = option_text(cli, "gateway");
    struct slice port;

    if (given == NULL)
        given = is_under_localhost(sandbox->host) ? "127.0.0.1" : sandbox->host;
    if (!parse_origin("http://", given, gateway))
        return error_set(&cli->error, "--gateway: expected HOST or HOST:PORT, with no scheme");
    authority_split(slice_of(given), &port);
    if (port.size == 0)
        gateway->port = sandbox->port;
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static struct slice without_blanks(struct slice text)
{
    while (text.size > 0 && is_blank(text.data[0]))
        text = slice_skip(text, 1);
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

static bool copy_token(struct cli *cli, struct slice text, const char *source)
{
    text = without_blanks(text);
    if (!token_is_valid(text))
        return error_set(&cli->error, "%s: expected one token, of printable ASCII without spaces",
                         source);
    cli->token = strndup(text.data, text.size);
    return cli->token != NULL || error_set(&cli->error, "out of memory");
}

static bool read_token(struct cli *cli)
{
    const char *flag = option_text(cli, "token"), *path = option_text(cli, "token_file");
    struct slice variable = slice_of(getenv(TRAFFIC_TOKEN_VARIABLE));
    struct buffer text = { 0 };

    if (flag != NULL && path != NULL)
        return error_set(&cli->error, "give --token or --token-file, but not both");
    if (flag != NULL)
        return copy_token(cli, slice_of(flag), "--token");
    if (path == NULL)
        return variable.size == 0 || copy_token(cli, variable, TRAFFIC_TOKEN_VARIABLE);
    if (strcmp(path, "-") == 0 && option_text(cli, "listen") == NULL)
        return error_set(&cli->error, "--token-file: standard input carries the tunnel");
    bool ok =
        whole_file_read_text(path, &text, &cli->error) && copy_token(cli, buffer_view(&text), path);

    buffer_clear(&text);
    return ok;
}

static bool read_trust(struct cli *cli, const struct http_origin *sandbox, SSL_CTX **context)
{
    const char *ca = option_text(cli, "ca");

    if (!sandbox->tls)
        return ca == NULL || error_set(&cli->error, "--ca is for an https URL");
    *context = tls_client_context(ca, NULL, &cli->error);
    return *context != NULL;
}

static bool read_timeout(struct cli *cli, uint64_t *timeout_ms)
{
    const json_t *given = json_object_get(cli->options, "timeout");
    json_int_t seconds = given == NULL ? TIMEOUT_DEFAULT_SECONDS : json_integer_value(given);

    *timeout_ms = (uint64_t)seconds * 1000;
    return (seconds >= 1 && seconds <= 3600) ||
           error_set(&cli->error, "--timeout must be from 1s to 1h");
}

static bool run_on_port(struct cli *cli, const struct tunnel_options *options, const char *given)
{
    struct endpoint endpoint = { 0 };
    char text[TEXT_SIZE];

    snprintf(text, sizeof text, "%s%s", strchr(given, ':') == NULL ? "localhost:" : "", given);
    if (!value_listener.parse(text, &endpoint, &cli->error) || endpoint.expects_proxy ||
        !address_is_loopback(&endpoint.addresses[0]))
        return error_set(&cli->error, "--listen: expected PORT, or HOST:PORT with a loopback "
                                      "address, since whoever connects needs no token");
    return tunnel_run_on_port(options, &endpoint, &cli->error);
}

static bool tunnel(struct cli *cli)
{
    const char *local_port = option_text(cli, "listen");
    struct http_origin sandbox = { 0 }, gateway = { 0 };
    char authority[TEXT_SIZE];
    uint64_t timeout_ms;
    SSL_CTX *tls = NULL;

    if (!read_sandbox(cli, &sandbox) || !read_gateway(cli, &sandbox, &gateway) ||
        !read_timeout(cli, &timeout_ms) || !read_token(cli) || !read_trust(cli, &sandbox, &tls))
        return false;
    snprintf(authority, sizeof authority, "%s:%u", sandbox.host, sandbox.port);
    buffer_set_budget(BUFFER_BUDGET);

    struct tls_peer peer = { tls, sandbox.host, .protocol = ALPN_HTTP1 };
    struct tunnel_options options = {
        .gateway = { gateway.host, gateway.port, GUARD_NONE, CONNECT_TIMEOUT_MS, peer },
        .authority = authority,
        .token = cli->token,
        .timeout_ms = timeout_ms,
    };
    bool ok = local_port == NULL ? tunnel_run_on_stdio(&options, &cli->error)
                                 : run_on_port(cli, &options, local_port);

    tls_context_release(tls);
    return ok;
}

static const struct cli_option options[] = {
    { "listen", CLI_TEXT, "[HOST:]PORT", "Serve this loopback port, not standard input." },
    { "token", CLI_TEXT, "TOKEN", "The traffic token; also " TRAFFIC_TOKEN_VARIABLE "." },
    { "token-file", CLI_TEXT, "FILE", "The same from a file, where `ps` does not show it." },
    { "gateway", CLI_TEXT, "HOST[:PORT]", "Connect here, and not to the URL's host." },
    { "ca", CLI_TEXT, "FILE", "Trust these certificates, instead of the system's." },
    { "timeout", CLI_SECONDS, "TIME", "For the tunnel to open (default: 2m)." },
    { 0 },
};

const struct cli_command tunnel_commands[] = {
    { "tunnel", "URL", "Carry raw TCP to a sandbox, for ssh or from a local port.", tunnel, options,
      .skips_admin = true },
    { 0 },
};
