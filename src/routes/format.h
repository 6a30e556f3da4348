/* How a platform stores its routes, and how a decoder turns one of its records into a route. */
#ifndef SANDGATE_ROUTES_FORMAT_H
#define SANDGATE_ROUTES_FORMAT_H

#include "routes/route.h"
#include "store/store.h"

enum record_result {
    RECORD_ROUTE,
    RECORD_NO_ROUTE,   /* a valid record which says that the sandbox is nowhere */
    RECORD_UNREADABLE, /* the error says why, without quoting the record */
};

struct route_format {
    const char *key_prefix; /* the key is this, then the sandbox ID */
    bool is_hash;
    /* Runs on any thread. After RECORD_ROUTE the caller owns *route. */
    enum record_result (*decode)(const void *context, const struct store_value *record,
                                 struct route **route, struct error *error);
    const void *context;

    /* Only for a record that is made of several keys. Each is a prefix, then the ID. */
    const char *const *other_prefixes; /* ends with NULL */
    const char *old_key_prefix;        /* one of those, which may stand in for the first; or NULL */
    /* Gathers them into one reply, on the terms of store_get(). */
    bool (*gather)(struct store *store, struct slice id, store_done_fn *done, void *owner);
};

/* Reads a record, as store_get() does. The key begins with the format's key_prefix. */
static inline bool route_format_read(const struct route_format *format, struct store *store,
                                     struct slice key, store_done_fn *done, void *owner)
{
    if (format->gather != NULL)
        return format->gather(store, slice_skip(key, strlen(format->key_prefix)), done, owner);
    return (format->is_hash ? store_get_hash : store_get)(store, key, done, owner);
}

/* JSON strings at "sandgate:route:<id>". */
extern const struct route_format native_route_format;

/* Adds the native route "local", to "localhost", before any handle on the store is open. */
bool native_route_preset_local(struct embedded *embedded);

struct port_mapping {
    uint16_t port, dial_port;
};

/* Those of a route, in the order of their ports. */
const struct port_mapping *route_mappings(const struct route *route, size_t *count);

/* A route's fields, not yet checked. Zero it, and set what the record has: an empty slice stands
 * for a field that it lacks. */
struct route_draft {
    struct slice address;
    uint16_t node_port;
    enum node_kind node_kind;
    enum route_protocol protocol;
    bool paused, pausing;
    bool needs_jwt;
    bool maps_ports;
    const struct port_mapping *ports;
    size_t port_count;
    bool tls, tls_skips_verify;
    struct slice tls_server_name, host_mask, execution, owner, node;
    const uint8_t *token_digest; /* TOKEN_DIGEST_SIZE bytes */
    const uint16_t *public_ports, *tcp_ports;
    size_t public_port_count, tcp_port_count;
    uint32_t max_requests;
};

/* Checks and copies the draft. The caller owns the result, which is NULL on failure. */
struct route *route_make(const struct route_draft *draft, struct error *error);

/* "auto", "http1", "h2c" or "h2c-shared". */
bool route_protocol_parse(struct slice name, enum route_protocol *protocol);
const char *route_protocol_name(enum route_protocol protocol);

#endif
