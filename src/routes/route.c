/* A route is one small block: a head, then only the parts that its record has. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/invariant.h"
#include "routes/format.h"

enum text {
    TEXT_ADDRESS,
    TEXT_EXECUTION,
    TEXT_OWNER,
    TEXT_NODE,
    TEXT_HOST_MASK,
    TEXT_SERVER_NAME,
    TEXT_COUNT
};

enum {
    TEXT_MAX = HOST_NAME_SIZE - 1
};

/* After the head: the mappings, the public ports and the TCP ports, each sorted; the digest; and
 * the texts that are not empty, each with a NUL. */
struct route {
    atomic_uint references;
    uint32_t max_requests;
    uint16_t node_port, port_count, public_port_count, tcp_port_count;
    uint8_t text_sizes[TEXT_COUNT];
    uint8_t node_kind : 1, protocol : 2, paused : 1, maps_ports : 1, has_token : 1;
    uint8_t tls : 1, tls_skips_verify : 1, pausing : 1, needs_jwt : 1;
    uint16_t numbers[];
};

static const char *const protocol_names[] = { [PROTOCOL_AUTO] = "auto",
                                              [PROTOCOL_HTTP1] = "http1",
                                              [PROTOCOL_H2C] = "h2c",
                                              [PROTOCOL_H2C_SHARED] = "h2c-shared" };

bool route_protocol_parse(struct slice name, enum route_protocol *protocol)
{
    for (size_t i = 0; i < COUNT_OF(protocol_names); i++) {
        if (slice_equals(name, slice_of(protocol_names[i]))) {
            *protocol = (enum route_protocol)i;
            return true;
        }
    }
    return false;
}

const char *route_protocol_name(enum route_protocol protocol)
{
    return protocol_names[protocol];
}

const struct port_mapping *route_mappings(const struct route *route, size_t *count)
{
    *count = route->port_count;
    return (const struct port_mapping *)route->numbers;
}

static const uint16_t *public_ports(const struct route *route)
{
    return route->numbers + 2 * (size_t)route->port_count;
}

static const uint16_t *tcp_ports(const struct route *route)
{
    return public_ports(route) + route->public_port_count;
}

static const uint8_t *digest(const struct route *route)
{
    return (const uint8_t *)(tcp_ports(route) + route->tcp_port_count);
}

static const char *text(const struct route *route, enum text which)
{
    const char *at = (const char *)digest(route) + (route->has_token ? TOKEN_DIGEST_SIZE : 0);

    if (route->text_sizes[which] == 0)
        return NULL;
    for (enum text before = 0; before < which; before++)
        at += route->text_sizes[before];
    return at;
}

/* Compares ports, and so also mappings, which begin with theirs. */
static int compare_ports(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

const char *route_address(const struct route *route)
{
    return text(route, TEXT_ADDRESS);
}

uint16_t route_node_port(const struct route *route)
{
    return route->node_port;
}

enum node_kind route_node_kind(const struct route *route)
{
    return (enum node_kind)route->node_kind;
}

enum route_protocol route_protocol(const struct route *route)
{
    return (enum route_protocol)route->protocol;
}

bool route_is_paused(const struct route *route)
{
    return route->paused;
}

bool route_is_pausing(const struct route *route)
{
    return route->pausing;
}

bool route_maps_ports(const struct route *route)
{
    return route->maps_ports;
}

uint16_t route_dial_port(const struct route *route, uint16_t port)
{
    if (!route->maps_ports)
        return route->node_port != 0 ? route->node_port : port;
    const uint16_t *mapping = bsearch(&port, route->numbers, route->port_count,
                                      sizeof(struct port_mapping), compare_ports);

    return mapping == NULL ? 0 : mapping[1];
}

bool route_uses_tls(const struct route *route)
{
    return route->tls;
}

bool route_tls_skips_verify(const struct route *route)
{
    return route->tls_skips_verify;
}

const char *route_tls_server_name(const struct route *route)
{
    return text(route, TEXT_SERVER_NAME);
}

const char *route_host_mask(const struct route *route)
{
    return text(route, TEXT_HOST_MASK);
}

const char *route_execution(const struct route *route)
{
    return text(route, TEXT_EXECUTION);
}

const char *route_owner(const struct route *route)
{
    return text(route, TEXT_OWNER);
}

const char *route_node(const struct route *route)
{
    return text(route, TEXT_NODE);
}

const uint8_t *route_token_digest(const struct route *route)
{
    return route->has_token ? digest(route) : NULL;
}

bool route_needs_jwt(const struct route *route)
{
    return route->needs_jwt;
}

bool route_port_is_public(const struct route *route, uint16_t port)
{
    return bsearch(&port, public_ports(route), route->public_port_count, sizeof port,
                   compare_ports) != NULL;
}

bool route_port_is_tcp(const struct route *route, uint16_t port)
{
    return bsearch(&port, tcp_ports(route), route->tcp_port_count, sizeof port, compare_ports) !=
           NULL;
}

uint32_t route_max_requests(const struct route *route)
{
    return route->max_requests;
}

bool route_is_same_run(const struct route *a, const struct route *b)
{
    for (enum text which = TEXT_ADDRESS; which <= TEXT_OWNER; which++) {
        if (!slice_equals(slice_of(text(a, which)), slice_of(text(b, which))))
            return false;
    }
    return a->needs_jwt == b->needs_jwt && a->has_token == b->has_token &&
           (!a->has_token || memcmp(digest(a), digest(b), TOKEN_DIGEST_SIZE) == 0);
}

const struct route *route_retain(const struct route *route)
{
    atomic_fetch_add_explicit(&((struct route *)route)->references, 1, memory_order_relaxed);
    return route;
}

void route_release(const struct route *route)
{
    struct route *counted = (struct route *)route;

    if (counted != NULL &&
        atomic_fetch_sub_explicit(&counted->references, 1, memory_order_acq_rel) == 1)
        free(counted);
}

/* A resolver would read "2130706433" or "0x7f.1" as an address; no real name ends in a number. */
static bool is_name(struct slice host)
{
    struct slice label = { 0 };

    for (struct slice rest = host; rest.size > 0;)
        label = slice_split(&rest, '.');
    return is_host_name(host) && !slice_starts_with_nocase(label, SLICE("0x")) &&
           !slice_to_number(label, UINT64_MAX, &(uint64_t){ 0 });
}

/* One spelling for each host, so that another spelling is not taken for a move. */
static bool normalise_host(struct slice *host, char space[HOST_NAME_SIZE])
{
    struct address address;

    if (address_parse_ip(*host, &address)) {
        *host = address_format_ip(&address, space);
        return true;
    }
    if (!is_name(*host))
        return false;
    for (size_t i = 0; i < host->size; i++)
        space[i] = ascii_lower(host->data[i]);
    host->data = space;
    return true;
}

static bool is_mask(struct slice mask)
{
    char filled[TEXT_MAX], *end = filled;
    struct address address;
    struct slice digits;
    uint16_t port;

    while (mask.size > 0) {
        bool is_port = slice_starts_with(mask, SLICE("${PORT}"));

        end = slice_copy(end, is_port ? SLICE("65535") : slice_first(mask, 1));
        mask = slice_skip(mask, is_port ? strlen("${PORT}") : 1);
    }
    struct slice authority = { filled, (size_t)(end - filled) };
    struct slice host = authority_split(authority, &digits);

    return (host.size == authority.size || port_parse(digits, &port)) &&
           (slice_starts_with(host, SLICE("[")) ? address_parse_ip(host, &address)
                                                : is_host_name(host));
}

static bool check_texts(const struct slice texts[TEXT_COUNT], struct error *error)
{
    static const char *const names[TEXT_COUNT] = { "address", "execution", "owner",
                                                   "node",    "host_mask", "tls.server_name" };

    for (enum text which = 0; which < TEXT_COUNT; which++) {
        if (texts[which].size > TEXT_MAX)
            return error_set(error, "%s is longer than %d bytes", names[which], TEXT_MAX);
        for (size_t i = 0; i < texts[which].size; i++) {
            if (texts[which].data[i] < ' ' || texts[which].data[i] > '~')
                return error_set(error, "%s must be printable ASCII", names[which]);
        }
    }
    if (texts[TEXT_ADDRESS].size == 0)
        return error_set(error, "address is required");
    if (texts[TEXT_HOST_MASK].size > 0 && !is_mask(texts[TEXT_HOST_MASK]))
        return error_set(error, "host_mask must be HOST or HOST:PORT, and may contain ${PORT}");
    return true;
}

static bool check_ports(const struct route_draft *draft, struct error *error)
{
    if (draft->maps_ports && draft->node_port != 0)
        return error_set(error, "node_port and ports exclude each other");
    if (size_max(draft->port_count, size_max(draft->public_port_count, draft->tcp_port_count)) >
        UINT16_MAX)
        return error_set(error, "a list has more than %d ports", UINT16_MAX);
    return true;
}

static char *put_sorted(char *to, const void *items, size_t count, size_t item_size)
{
    char *end = slice_copy(to, (struct slice){ items, count * item_size });

    qsort(to, count, item_size, compare_ports);
    return end;
}

static struct route *assemble(const struct route_draft *draft, const struct slice texts[TEXT_COUNT])
{
    struct slice token = { (const char *)draft->token_digest,
                           draft->token_digest == NULL ? 0 : TOKEN_DIGEST_SIZE };
    size_t numbers = 2 * draft->port_count + draft->public_port_count + draft->tcp_port_count;
    size_t size = sizeof(struct route) + numbers * sizeof(uint16_t) + token.size;

    for (enum text which = 0; which < TEXT_COUNT; which++)
        size += texts[which].size + (texts[which].size > 0);
    struct route *route = malloc(size);

    if (route == NULL)
        return NULL;
    *route = (struct route){ .references = 1,
                             .max_requests = draft->max_requests,
                             .node_port = draft->node_port,
                             .port_count = (uint16_t)draft->port_count,
                             .public_port_count = (uint16_t)draft->public_port_count,
                             .tcp_port_count = (uint16_t)draft->tcp_port_count,
                             .node_kind = draft->node_kind,
                             .protocol = draft->protocol,
                             .paused = draft->paused || draft->pausing,
                             .pausing = draft->pausing,
                             .needs_jwt = draft->needs_jwt,
                             .maps_ports = draft->maps_ports,
                             .has_token = token.size > 0,
                             .tls = draft->tls,
                             .tls_skips_verify = draft->tls_skips_verify };
    char *at = (char *)route->numbers;

    at = put_sorted(at, draft->ports, draft->port_count, sizeof *draft->ports);
    at = put_sorted(at, draft->public_ports, draft->public_port_count, sizeof(uint16_t));
    at = put_sorted(at, draft->tcp_ports, draft->tcp_port_count, sizeof(uint16_t));
    at = slice_copy(at, token);
    for (enum text which = 0; which < TEXT_COUNT; which++) {
        if (texts[which].size == 0)
            continue;
        at = slice_copy(at, texts[which]);
        *at++ = '\0';
        route->text_sizes[which] = (uint8_t)(texts[which].size + 1);
    }
    return route;
}

static bool maps_a_port_twice(const struct route *route)
{
    for (size_t i = 1; i < route->port_count; i++) {
        if (route->numbers[2 * i] == route->numbers[2 * (i - 1)])
            return true;
    }
    return false;
}

struct route *route_make(const struct route_draft *draft, struct error *error)
{
    struct slice texts[TEXT_COUNT] = { draft->address, draft->execution, draft->owner,
                                       draft->node,    draft->host_mask, draft->tls_server_name };
    char address[HOST_NAME_SIZE], server_name[HOST_NAME_SIZE];
    struct route *route = NULL;

    if (!check_texts(texts, error) || !check_ports(draft, error))
        return NULL;
    if (!normalise_host(&texts[TEXT_ADDRESS], address))
        error_set(error, "address must be an IP address or a host name, without a port");
    else if (draft->tls_server_name.size > 0 &&
             !normalise_host(&texts[TEXT_SERVER_NAME], server_name))
        error_set(error, "tls.server_name must be an IP address or a host name");
    else if ((route = assemble(draft, texts)) == NULL)
        error_set(error, "out of memory");
    else if (maps_a_port_twice(route))
        error_set(error, "ports names a port twice");
    else
        return route;
    free(route);
    return NULL;
}
