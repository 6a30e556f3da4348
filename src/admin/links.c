#include "admin/links.h"

#include "admin/admin.h"
#include "admin/fleet_fields.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "http/syntax.h"
#include "proxy/pass.h"

enum {
    TTL_DEFAULT_SECONDS = 3600,
    /* Browsers keep no cookie for much longer. */
    TTL_MAX_SECONDS = 365 * 24 * 3600,
    PATH_SIZE_MAX = 4096,
};

/* Its text is borrowed from the call. */
struct link_order {
    uint64_t port, expires;
    bool cleartext;
    char domain[HOST_NAME_SIZE];
    uint16_t gateway_port; /* 0 for the scheme's own */
    struct slice target, fragment;
};

static bool read_expiry(const json_t *body, uint64_t *expires, struct error *error)
{
    uint64_t now = clock_unix_ms() / 1000, ttl = TTL_DEFAULT_SECONDS;
    bool has_ttl = field_get(body, "ttl") != NULL;

    if (field_get(body, "expires") != NULL)
        return has_ttl ? error_set(error, "give ttl or expires, but not both")
                       : field_read_number(body, "expires", now + 1, now + TTL_MAX_SECONDS, expires,
                                           error);
    if (has_ttl && !field_read_number(body, "ttl", 1, TTL_MAX_SECONDS, &ttl, error))
        return false;
    *expires = now + ttl;
    return true;
}

static bool read_path(const json_t *body, struct link_order *order, struct error *error)
{
    const json_t *given = field_get(body, "path");
    struct slice path = given == NULL ? SLICE("/") : slice_of_json(given), rest = path;

    if (path.size > PATH_SIZE_MAX || !slice_starts_with(path, SLICE("/")) || !token_is_valid(path))
        return error_set(error,
                         "path must begin with /, and be at most %d characters of printable "
                         "ASCII; percent-encode spaces and the rest",
                         PATH_SIZE_MAX);
    order->target = slice_split(&rest, '#');
    order->fragment = slice_skip(path, order->target.size);
    return pass_in_query(order->target).size == 0 ||
           error_set(error, "path has a " PASS_PARAMETER " already");
}

static bool read_origin(const json_t *body, const struct link_api *api, struct link_order *order,
                        struct error *error)
{
    const struct proxy_options *options = admin_proxy_options(api->admin);
    const json_t *given = field_get(body, "domain");
    struct slice port;

    order->cleartext = api->dev_port != 0;
    if (!field_read_either(body, "scheme", "https", "http", &order->cleartext, error))
        return false;
    if (given == NULL && options->domain_count == 0)
        return error_set(error, "domain is needed, since the gateway has no domain setting");
    struct slice domain = authority_split(
        given == NULL ? slice_of(options->domains[0]) : slice_of_json(given), &port);

    order->gateway_port = order->cleartext ? api->dev_port : 0;
    if (!is_host_name(domain) || !text_copy(order->domain, sizeof order->domain, domain) ||
        (port.size > 0 && !port_parse(port, &order->gateway_port)))
        return error_set(error, "domain must be NAME or NAME:PORT, such as sandboxes.example.com");
    return target_domain_is_served(domain, options) ||
           error_set(error, "the gateway does not serve the domain %s", order->domain);
}

static void reply_with_link(struct call *call, const char *secret, const struct route *route)
{
    const struct link_order *order = call->state;
    struct pass_claim claim = { call->id, (uint16_t)order->port, route_token_digest(route),
                                order->expires };
    char space[PASS_SIZE_MAX];
    struct slice pass = pass_sign(space, secret, &claim);
    struct buffer url = { 0 };

    buffer_printf(&url, "%s://%u-%s.%s", order->cleartext ? "http" : "https", claim.port,
                  call->id.data, order->domain);
    if (order->gateway_port != 0)
        buffer_printf(&url, ":%u", order->gateway_port);
    buffer_printf(&url, "%.*s%c" PASS_PARAMETER "=%.*s%.*s", SLICE_ARGS(order->target),
                  slice_contains(order->target, '?') ? '&' : '?', SLICE_ARGS(pass),
                  SLICE_ARGS(order->fragment));
    call_reply(call, 200,
               url.failed
                   ? NULL
                   : json_pack("{s:s%,s:s%,s:I}", "url", buffer_view(&url).data, buffer_size(&url),
                               "pass", pass.data, pass.size, "expires", (json_int_t)claim.expires));
    buffer_clear(&url);
}

static void sign_if_private(struct call *call, const struct route *route)
{
    const struct link_api *api = call->context;
    const struct proxy_options *options = admin_proxy_options(api->admin);
    uint16_t port = (uint16_t)((const struct link_order *)call->state)->port;

    if (route_needs_jwt(route))
        call_fail(call, CALL_NOT_PRIVATE, "sandbox %s takes only a JWT, and no link",
                  call->id.data);
    else if (route_token_digest(route) == NULL)
        call_fail(call, CALL_NOT_PRIVATE,
                  "sandbox %s is public, and needs no link; a token makes it private",
                  call->id.data);
    else if (route_port_is_public(route, port))
        call_fail(call, CALL_NOT_PRIVATE, "port %u is among the public_ports, and needs no link",
                  port);
    else if (options->link_secret_count == 0)
        call_fail(call, CALL_NO_LINK_SECRET,
                  "the gateway has no link-secret: give every replica the same one, as from "
                  "`openssl rand -hex 32`");
    else
        reply_with_link(call, options->link_secrets[0], route);
}

static void on_route(void *owner, const struct store_reply *reply)
{
    struct call *call = owner;
    const struct link_api *api = call->context;
    struct route *route;

    if (!route_table_reveal(admin_route_table(api->admin), call, reply, &route))
        return;
    sign_if_private(call, route);
    route_release(route);
}

static void make_link(struct call *call)
{
    const struct link_api *api = call->context;
    const struct route_table *table = admin_route_table(api->admin);
    struct link_order *order = call->state = call_alloc(call, sizeof *order);
    struct error error;
    struct slice key;

    if (order == NULL) {
        call_fail_memory(call);
        return;
    }
    if (!fields_are_known(call->body, "port,ttl,expires,path,domain,scheme", &error) ||
        !field_read_number(call->body, "port", 1, UINT16_MAX, &order->port, &error) ||
        !read_expiry(call->body, &order->expires, &error) ||
        !read_path(call->body, order, &error) || !read_origin(call->body, api, order, &error))
        call_fail(call, CALL_BAD_REQUEST, "%s", error.text);
    else if (route_table_key(table, call, call->id, &key) &&
             !route_table_read(table, key, on_route, call))
        call_fail_memory(call);
}

const struct admin_endpoint link_endpoints[] = {
    { "POST", "/v1/links/{id}", make_link, ENDPOINT_FOR_OWNERS | ENDPOINT_NEEDS_BODY },
    { 0 },
};
