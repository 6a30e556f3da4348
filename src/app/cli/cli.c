/* The commands' calls of the admin API. */
#include <stdio.h>
#include <stdlib.h>

#include "app/admin_tokens.h"
#include "app/cli/cli_session.h"
#include "app/sources.h"
#include "base/json_text.h"
#include "http/url.h"
#include "net/guard.h"
#include "net/loop.h"

enum {
    CONNECT_TIMEOUT_MS = 5000,
    CALL_TIMEOUT_MS = 30000,
    HTTP1_CONNECTIONS = 32,
    REPLY_MAX = 256 * 1024 * 1024,
    PAGE_SIZE = 1000,
};

/* Is the first setting given, and by a source no weaker than the second's? */
static bool prevails(const struct settings *settings, const char *name, const char *rival)
{
    const struct link *all = &settings->assignments;
    const struct assignment *own = sources_next(all, setting_named(slice_of(name)), NULL);
    const struct assignment *other = sources_next(all, setting_named(slice_of(rival)), NULL);

    return own != NULL && (other == NULL || own->source >= other->source);
}

static bool is_this_machine(const char *host)
{
    struct address address;

    return strcmp(host, "localhost") == 0 ||
           (address_parse_ip(slice_of(host), &address) && address_is_this_machine(&address));
}

/* The generated token is not sent to other machines, which could only misuse it. */
static bool choose_token(struct cli *cli, const struct settings *settings, bool is_local)
{
    char path[PATH_MAX];

    if (prevails(settings, "admin-token", "admin-token-file")) {
        cli->token = strdup(settings->admin_token);
    } else if (settings->admin_token_file != NULL) {
        cli->token = admin_tokens_first(settings->admin_token_file, &cli->error);
    } else if (is_local && admin_tokens_find_generated(path)) {
        cli->token = admin_tokens_first(path, &cli->error);
    } else {
        return true;
    }
    return cli->token != NULL;
}

static bool find_own_listener(struct cli *cli, const struct settings *settings,
                              struct http_origin *server)
{
    struct address address = settings->admin.addresses[0];

    if (settings->admin.count == 0)
        return error_set(&cli->error, "admin is off: give --admin HOST:PORT or --admin-url URL");
    *server = (struct http_origin){ .port = address.port };
    if (address_is_unspecified(&address))
        address_parse_ip(address_is_ipv4(&address) ? SLICE("127.0.0.1") : SLICE("::1"), &address);
    address_format_ip(&address, server->host);
    return true;
}

/* HTTP/2 is quicker, but a URL may lead through a balancer that does not speak it. */
bool cli_connect(struct cli *cli, const struct settings *settings)
{
    bool by_url = prevails(settings, "admin-url", "admin");
    struct http_origin server = settings->admin_url;
    SSL_CTX *tls = NULL;

    if ((!by_url && !find_own_listener(cli, settings, &server)) ||
        !choose_token(cli, settings, is_this_machine(server.host)) ||
        (server.tls && (tls = tls_client_context(NULL, NULL, &cli->error)) == NULL))
        return false;
    snprintf(cli->server, sizeof cli->server, strchr(server.host, ':') ? "[%s]:%u" : "%s:%u",
             server.host, server.port);
    cli->client = http_client_new(&(struct http_client_options){
        .server = { server.host, server.port, GUARD_NONE, CONNECT_TIMEOUT_MS, { tls } },
        .http2 = !by_url,
        .max_connections = by_url ? HTTP1_CONNECTIONS : 1,
        .timeout_ms = CALL_TIMEOUT_MS,
        .max_reply_size = REPLY_MAX });
    tls_context_release(tls);
    return cli->client != NULL;
}

void cli_disconnect(struct cli *cli)
{
    http_client_free(cli->client);
    free(cli->token);
}

static void write_target(struct buffer *target, const struct cli_request *request)
{
    const char *variable = strstr(request->path, "{id}"), *separator = "?", *name;
    json_t *value;

    if (variable == NULL) {
        buffer_append(target, slice_of(request->path));
    } else {
        buffer_append(target, (struct slice){ request->path, (size_t)(variable - request->path) });
        url_append_escaped(target, slice_of(request->id));
        buffer_append(target, slice_of(variable + strlen("{id}")));
    }
    json_object_foreach((json_t *)request->query, name, value)
    {
        buffer_printf(target, "%s%s=", separator, name);
        if (json_is_string(value))
            url_append_escaped(target, slice_of_json(value));
        else
            buffer_append_json(target, value);
        separator = "&";
    }
}

bool cli_send(struct cli *cli, const struct cli_request *request, http_done_fn *done, void *owner)
{
    struct buffer target = { 0 }, credential = { 0 }, body = { 0 };
    struct head head = HEAD_EMPTY;

    write_target(&target, request);
    head.method = slice_of(request->method);
    head.target = buffer_view(&target);
    if (cli->token != NULL) {
        buffer_printf(&credential, "Bearer %s", cli->token);
        head_add_known(&head, FIELD_AUTHORIZATION, buffer_view(&credential));
    }
    if (request->body != NULL) {
        buffer_append_json(&body, request->body);
        head_add_known(&head, FIELD_CONTENT_TYPE, SLICE("application/json"));
    }
    bool ok = !target.failed && !credential.failed && !body.failed &&
              http_client_call(cli->client, &head, buffer_view(&body), done, owner);

    head_release(&head);
    buffer_clear(&target);
    buffer_clear(&credential);
    buffer_clear(&body);
    return ok || error_set(&cli->error, "out of memory");
}

static json_t *parse_body(const struct http_reply *reply)
{
    return reply->body.size == 0 ? json_null()
                                 : json_loadb(reply->body.data, reply->body.size, 0, NULL);
}

static bool fail_foreign(const struct cli *cli, unsigned status, struct error *error)
{
    return error_set(error, "%s answered %u, but not as the admin API does", cli->server, status);
}

bool cli_check_reply(const struct cli *cli, const struct http_reply *reply, struct error *error)
{
    if (reply->head == NULL)
        return error_set(error, "cannot reach the admin API at %s: %s%s", cli->server,
                         reply->failure == NULL ? "out of descriptors" : reply->failure,
                         reply->dial == NULL ? ""
                                             : ". Is the gateway running? Name its admin port "
                                               "with --admin HOST:PORT or --admin-url URL");
    unsigned status = reply->head->status;

    if (status / 100 == 2)
        return true;
    json_t *body = parse_body(reply);
    json_t *message = printable_json(slice_of_json(json_object_get(body, "message")));

    if (json_string_length(message) == 0 || json_object_get(body, "sandboxId") != NULL)
        fail_foreign(cli, status, error);
    else if (status == 401)
        error_set(error,
                  "%s: give the gateway's with --admin-token-file FILE or SANDGATE_ADMIN_TOKEN",
                  cli->token == NULL ? "no admin token was found" : json_string_value(message));
    else
        error_set(error, "%s", json_string_value(message));
    json_decref(message);
    json_decref(body);
    return false;
}

struct outcome {
    struct cli *cli;
    json_t *body;
    bool done;
};

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct outcome *outcome = owner;
    struct cli *cli = outcome->cli;

    outcome->done = true;
    if (cli_check_reply(cli, reply, &cli->error) && (outcome->body = parse_body(reply)) == NULL)
        fail_foreign(cli, reply->head->status, &cli->error);
}

json_t *cli_call(struct cli *cli, const struct cli_request *request)
{
    struct outcome outcome = { .cli = cli };

    if (!cli_send(cli, request, on_reply, &outcome))
        return NULL;
    while (!outcome.done)
        loop_turn(true);
    return outcome.body;
}

bool cli_each(struct cli *cli, const struct cli_request *request, const char *field,
              bool (*take)(struct cli *cli, json_t *item, void *argument), void *argument)
{
    json_t *query = json_pack("{s:i}", "limit", PAGE_SIZE);
    struct cli_request paged = *request;
    bool ok = query != NULL &&
              (request->query == NULL || json_object_update(query, (json_t *)request->query) == 0);

    paged.query = query;
    for (bool more = ok; ok && more;) {
        json_t *page = cli_call(cli, &paged), *items = json_object_get(page, field);
        json_t *cursor = json_object_get(page, "next_cursor");

        ok = page != NULL && (json_is_array(items) || fail_foreign(cli, 200, &cli->error));
        for (size_t i = 0; ok && i < json_array_size(items); i++)
            ok = take(cli, json_array_get(items, i), argument);
        more = json_is_string(cursor);
        ok = ok && (!more || json_object_set(query, "cursor", cursor) == 0);
        json_decref(page);
    }
    json_decref(query);
    return ok;
}
