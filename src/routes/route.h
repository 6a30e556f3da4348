/* The route record: where a sandbox is, and who may reach it. A route never changes once it has
 * been decoded, so threads share it freely. */
#ifndef SANDGATE_ROUTES_ROUTE_H
#define SANDGATE_ROUTES_ROUTE_H

#include "base/slice.h"

enum {
    SANDBOX_ID_MAX = 128,
    TOKEN_DIGEST_SIZE = 32
};

enum route_protocol {
    PROTOCOL_AUTO,
    PROTOCOL_HTTP1,
    PROTOCOL_H2C,
    PROTOCOL_H2C_SHARED
};
enum node_kind {
    NODE_E2B,
    NODE_SANDGATE
};

struct route;

/* An IP address without brackets, or a host name; at most 253 bytes. */
const char *route_address(const struct route *route);
/* 0 unless a node proxy takes every port. */
uint16_t route_node_port(const struct route *route);
enum node_kind route_node_kind(const struct route *route);
enum route_protocol route_protocol(const struct route *route);
bool route_is_paused(const struct route *route);
/* It counts as paused, but cannot be woken yet. */
bool route_is_pausing(const struct route *route);

/* Does the record list its ports? */
bool route_maps_ports(const struct route *route);
/* The port to dial for this one of the sandbox's; 0 when the record maps ports, but not this. */
uint16_t route_dial_port(const struct route *route, uint16_t port);

bool route_uses_tls(const struct route *route);
bool route_tls_skips_verify(const struct route *route);

/* These are NULL when the record has none. Each is printable ASCII of at most 253 bytes; the mask
 * is a valid authority once every ${PORT} in it is replaced. */
const char *route_tls_server_name(const struct route *route);
const char *route_host_mask(const struct route *route);
const char *route_execution(const struct route *route);
const char *route_owner(const struct route *route);
const char *route_node(const struct route *route);

/* TOKEN_DIGEST_SIZE bytes, or NULL for a public sandbox. */
const uint8_t *route_token_digest(const struct route *route);
/* Requests need a signed traffic token. */
bool route_needs_jwt(const struct route *route);
bool route_port_is_public(const struct route *route, uint16_t port);
bool route_port_is_tcp(const struct route *route, uint16_t port);
/* 0 when there is no cap. */
uint32_t route_max_requests(const struct route *route);

/* Do both describe one run: the same execution, address, owner and token? */
bool route_is_same_run(const struct route *a, const struct route *b);

/* Routes are counted, atomically. Releasing accepts NULL. */
const struct route *route_retain(const struct route *route);
void route_release(const struct route *route);

#endif
