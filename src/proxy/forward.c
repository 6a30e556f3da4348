#include "proxy/forward.h"

#include "base/buffer.h"
#include "http/syntax.h"
#include "proxy/access.h"
#include "proxy/cookies.h"
#include "proxy/envd.h"
#include "proxy/pass.h"

#define CLIENT_CLAIMS                                                                              \
    (FIELD_BIT(FIELD_FORWARDED) | FIELD_BIT(FIELD_X_FORWARDED_FOR) |                               \
     FIELD_BIT(FIELD_X_FORWARDED_HOST) | FIELD_BIT(FIELD_X_FORWARDED_PREFIX) |                     \
     FIELD_BIT(FIELD_X_FORWARDED_PROTO) | FIELD_BIT(FIELD_X_REAL_IP))
#define ROUTING_FIELDS (FIELD_BIT(FIELD_SANDBOX_ID) | FIELD_BIT(FIELD_SANDBOX_PORT))

/* The new head, and the text that it has beyond the request's. */
struct draft {
    struct head head;
    struct buffer host, origin, path, query, cookies, referrer, dialect;
    struct slice port;
    char port_digits[DECIMAL_SIZE], client_ip[ADDRESS_TEXT_SIZE];
    bool trusted, to_node, masked;
};

static bool is_trusted(const struct forwarding *from)
{
    for (size_t i = 0; i < from->options->trusted_proxy_count; i++) {
        if (network_contains(&from->options->trusted_proxies[i], &from->peer->address))
            return true;
    }
    return false;
}

/* Any other X-Forwarded-* name; and the known ones with underscores, which CGI reads the same. */
static bool looks_like_claim(struct slice name)
{
    char plain[sizeof "x-forwarded-" - 1];
    struct slice start = { plain, size_min(name.size, sizeof plain) };

    if (ascii_lower(name.data[0]) != 'x')
        return false;
    for (size_t i = 0; i < start.size; i++)
        plain[i] = (char)(name.data[i] == '_' ? '-' : ascii_lower(name.data[i]));
    return slice_equals(start, SLICE("x-forwarded-")) || slice_equals(start, SLICE("x-real-ip"));
}

static void write_masked_host(struct buffer *host, struct slice mask, uint16_t port)
{
    static const struct slice variable = SLICE_INIT("${PORT}");
    char digits[DECIMAL_SIZE];

    for (const char *at;
         (at = memmem(mask.data, mask.size, variable.data, variable.size)) != NULL;) {
        size_t before = (size_t)(at - mask.data);

        buffer_append(host, slice_first(mask, before));
        buffer_append(host, slice_from_number(digits, port));
        mask = slice_skip(mask, before + variable.size);
    }
    buffer_append(host, mask);
}

/* A node reads the target from the request again, and must find the one that we authorised. */
static void write_host_for_node(struct buffer *host, const struct forwarding *from)
{
    struct slice domain = from->target->domain;
    char digits[DECIMAL_SIZE];

    if (domain.size == 0)
        domain =
            slice_of(from->options->domain_count > 0 ? from->options->domains[0] : "localhost");
    buffer_append(host, slice_from_number(digits, from->target->port));
    buffer_append(host, SLICE("-"));
    buffer_append(host, target_id(from->target));
    buffer_append(host, SLICE("."));
    buffer_append(host, domain);
}

/* Writes nothing where the request's own Host will do. */
static void write_host(struct buffer *host, const struct forwarding *from)
{
    if (from->route == NULL)
        return;
    if (route_node_port(from->route) != 0) {
        if (from->target->source != TARGET_BY_HOST || from->target->id_was_folded)
            write_host_for_node(host, from);
    } else if (route_host_mask(from->route) != NULL &&
               !(from->options->dialect->envd_is_unmasked && from->target->port == ENVD_PORT)) {
        write_masked_host(host, slice_of(route_host_mask(from->route)), from->target->port);
    }
}

static void strip_prefix(struct draft *draft, struct slice prefix)
{
    struct slice rest = slice_skip(draft->head.target, prefix.size);

    if (!slice_starts_with(rest, SLICE("/"))) {
        buffer_printf(&draft->path, "/%.*s", SLICE_ARGS(rest));
        rest = buffer_view(&draft->path);
    }
    draft->head.target = rest;
}

/* An app that compares Origin with Host must still see a page's own requests as same-origin. */
static struct slice mask_origin(struct draft *draft, const struct head *request,
                                struct slice origin)
{
    struct slice authority = origin_authority(origin);
    bool host_was_forwarded = draft->trusted && head_has(request, FIELD_X_FORWARDED_HOST);

    if (buffer_size(&draft->origin) > 0 ||
        !slice_equals_nocase(authority, host_was_forwarded
                                            ? head_value(request, FIELD_X_FORWARDED_HOST)
                                            : request->authority))
        return origin;
    buffer_append(&draft->origin, slice_first(origin, origin.size - authority.size));
    buffer_append(&draft->origin, draft->head.authority);
    return buffer_view(&draft->origin);
}

static void copy_fields(struct draft *draft, const struct forwarding *from)
{
    const struct head *request = from->request;
    uint64_t dropped = FIELD_BIT(FIELD_PROXY_AUTHORIZATION) | (draft->trusted ? 0 : CLIENT_CLAIMS);

    if (from->route != NULL && route_token_digest(from->route) != NULL)
        dropped |= FIELD_BIT(FIELD_TRAFFIC_TOKEN);
    for (uint32_t i = 0; i < request->count; i++) {
        struct field field = request->fields[i];

        if ((FIELD_BIT(field.id) & dropped) != 0 ||
            (field.id == FIELD_OTHER && !draft->trusted && looks_like_claim(field.name)))
            continue;
        if (draft->to_node && (FIELD_BIT(field.id) & ROUTING_FIELDS) != 0) {
            field.value = field.id == FIELD_SANDBOX_ID ? target_id(from->target) : draft->port;
            dropped |= FIELD_BIT(field.id);
        } else if (draft->masked && field.id == FIELD_ORIGIN) {
            field.value = mask_origin(draft, request, field.value);
        } else if (field.id == FIELD_REFERER && pass_in_query(field.value).size > 0) {
            field.value = pass_strip_query(field.value, &draft->referrer);
            dropped |= FIELD_BIT(field.id);
        }
        head_add_field(&draft->head, field);
    }
}

static void add_if_absent(struct head *head, enum field_id id, struct slice value)
{
    if (!head_has(head, id))
        head_add_known(head, id, value);
}

static void add_own_fields(struct draft *draft, const struct forwarding *from)
{
    struct head *head = &draft->head;

    if (draft->to_node &&
        (from->target->source != TARGET_BY_HOST || (head->present & ROUTING_FIELDS) != 0)) {
        add_if_absent(head, FIELD_SANDBOX_ID, target_id(from->target));
        add_if_absent(head, FIELD_SANDBOX_PORT, draft->port);
    }
    if (!from->options->dialect->hides_client) {
        add_if_absent(head, FIELD_X_FORWARDED_FOR,
                      address_format_ip(&from->peer->address, draft->client_ip));
        add_if_absent(head, FIELD_X_FORWARDED_PROTO,
                      from->peer->secure ? SLICE("https") : SLICE("http"));
    }
    if (buffer_size(&draft->host) > 0 ||
        (head_has(from->request, FIELD_X_FORWARDED_HOST) && !from->options->dialect->hides_client))
        add_if_absent(head, FIELD_X_FORWARDED_HOST, from->request->authority);
    if (from->target->prefix.size > 0)
        add_if_absent(head, FIELD_X_FORWARDED_PREFIX, from->target->prefix);
    head_add_known(head, FIELD_CDN_LOOP, SLICE(LOOP_MARK));
}

void forward_send_head(struct stream *upstream, const struct forwarding *from, bool end)
{
    const struct dialect *dialect = from->options->dialect;
    const struct head *request = from->request;
    struct draft draft = {
        .head = head_without_fields(request),
        .trusted = !dialect->hides_client && is_trusted(from),
        .to_node = from->route != NULL && route_node_port(from->route) != 0,
    };

    draft.port = slice_from_number(draft.port_digits, from->target->port);
    write_host(&draft.host, from);
    if (buffer_size(&draft.host) > 0) {
        draft.head.authority = buffer_view(&draft.host);
        draft.masked = !draft.to_node;
    }
    if (from->target->prefix.size > 0)
        strip_prefix(&draft, from->target->prefix);
    draft.head.target = pass_strip_query(draft.head.target, &draft.query);
    copy_fields(&draft, from);
    cookies_strip_pass(&draft.head, &draft.cookies);
    add_own_fields(&draft, from);
    if (dialect->edit_request != NULL)
        dialect->edit_request(
            &(struct routed_request){ request, from->target, from->route, from->options },
            &draft.head, &draft.dialect);
    draft.head.failed |= draft.dialect.failed || draft.host.failed || draft.origin.failed ||
                         draft.path.failed || draft.query.failed || draft.referrer.failed;
    stream_send_head(upstream, &draft.head, end);
    head_release(&draft.head);
    buffer_clear(&draft.host);
    buffer_clear(&draft.origin);
    buffer_clear(&draft.path);
    buffer_clear(&draft.query);
    buffer_clear(&draft.cookies);
    buffer_clear(&draft.referrer);
    buffer_clear(&draft.dialect);
}

static void send_reply(struct stream *client, const struct routed_request *routed,
                       const struct head *reply, bool end)
{
    if (head_has(reply, FIELD_SET_COOKIE) && routed->target->source != TARGET_API)
        cookies_send_reply(client, reply, routed->request->authority,
                           routed->options->shared_cookies, end);
    else
        stream_send_head(client, reply, end);
}

void forward_send_reply(struct stream *client, const struct routed_request *routed,
                        const struct head *reply, bool end)
{
    const struct dialect *dialect = routed->options->dialect;

    if (dialect->edit_reply == NULL) {
        send_reply(client, routed, reply, end);
        return;
    }
    struct head edited = head_without_fields(reply);
    struct buffer space = { 0 };
    bool is_edited = dialect->edit_reply(routed, reply, &edited, &space);

    edited.failed |= space.failed;
    send_reply(client, routed, is_edited ? &edited : reply, end);
    head_release(&edited);
    buffer_clear(&space);
}
