/* A handle on the shared table: strings and hashes with a time to live, in Redis or embedded.
 * A handle belongs to the thread that opened it, and needs that thread's loop. Nothing blocks on
 * the network, and no function calls back before it has returned. */
#ifndef SANDGATE_STORE_STORE_H
#define SANDGATE_STORE_STORE_H

#include <openssl/types.h>

#include "store/embedded.h"
#include "store/url.h"

struct store;

/* Copied by store_open(). What it points to must outlive the handle. */
struct store_options {
    const struct redis_url *redis; /* NULL for the embedded store */
    struct embedded *embedded;
    SSL_CTX *tls;                /* from tls_client_context(), when redis->tls */
    const char *tls_server_name; /* NULL, or the name that every server's certificate bears */
    uint64_t timeout_ms;         /* for each call */
    uint64_t max_value_size;     /* a longer string reads as STORE_BAD_VALUE */
};

enum notice_mode {
    NOTICES_OFF, /* not yet, or not at the moment */
    NOTICES_ON,
    NOTICES_REFUSED, /* by the server */
};

enum {
    STORE_HEARTBEAT_MS = 1000,
    /* A heartbeat this late is lost. */
    STORE_HEARTBEAT_LATE_MS = 2000,
};

struct store_status {
    bool reachable; /* every key has a confirmed server that answers */
    enum notice_mode notices;
    /* Changes whenever keys may have changed without a notice. */
    uint32_t epoch;
    /* Changes whenever data may have been lost: in a flush, a restart or a failover. */
    uint32_t generation;
    /* The notices, epoch and generation account for all that happened before this time. */
    uint64_t checked_at;
};

struct store_watcher {
    /* Keys that begin with this are watched. NULL asks for no notices, only for the status. */
    const char *prefix;
    /* These keys were written or deleted. Expiry may be reported late, or never. */
    void (*on_changed)(void *owner, const struct slice *keys, size_t count);
    /* After any change of the status, and so with each heartbeat. */
    void (*on_status)(void *owner, const struct store_status *status);
    void *owner;
    /* NULL, or more to watch, up to a NULL. No prefix may begin with another. */
    const char *const *other_prefixes;
};

/* Connects in the background, and again whenever it must. watcher is copied, and may be NULL. */
struct store *store_open(const struct store_options *options, const struct store_watcher *watcher,
                         struct error *error);
/* Unfinished calls end now with STORE_UNAVAILABLE. Not from a callback. Accepts NULL. */
void store_close(struct store *store);

const struct store_status *store_status(const struct store *store);
/* Why the store was last out of reach, without secrets; empty if it never was. */
const char *store_trouble(const struct store *store);
/* Brings the next heartbeat forward, so that checked_at soon passes the present. */
void store_check_soon(struct store *store);

enum store_result {
    STORE_OK,
    STORE_ABSENT,
    STORE_CONFLICT,    /* a condition did not hold, and nothing was written */
    STORE_BAD_VALUE,   /* a key of another type, a value too large, or a cursor that is not ours */
    STORE_UNAVAILABLE, /* a write may or may not have happened */
};

struct store_field {
    struct slice name, value;
};

struct store_value {
    struct slice string;
    const struct store_field *fields; /* of a hash, in no special order */
    size_t field_count;
    uint64_t ttl_ms; /* what is left of it; 0 for a key that does not expire */
    /* Of a hash, also an absent one: a number for its server's history, or 0 if that is unknown.
     * It is the same in every process, and changes with a restart or a failover. */
    uint64_t lineage;
};

/* Valid during the callback only. */
struct store_reply {
    enum store_result result;
    const char *detail; /* for STORE_BAD_VALUE and STORE_UNAVAILABLE */
    struct store_value value;
    size_t failed_condition; /* its index, for STORE_CONFLICT */
    const struct slice *keys;
    size_t key_count;
    struct slice cursor; /* where a scan goes on; empty at its end */
};

typedef void store_done_fn(void *owner, const struct store_reply *reply);

/* Each call copies its arguments. It returns false when memory has run out or the handle is
 * closing; otherwise done is called exactly once, within the timeout. Calls are pipelined, and may
 * overtake one another: to order two, make the second from the callback of the first. */

bool store_get(struct store *store, struct slice key, store_done_fn *done, void *owner);
bool store_get_hash(struct store *store, struct slice key, store_done_fn *done, void *owner);
/* Those of the named fields (at least one) that exist, as they were at one moment. */
bool store_get_fields(struct store *store, struct slice key, const struct slice *names,
                      size_t count, store_done_fn *done, void *owner);

/* A page of about count keys that begin with prefix; it may be empty before the end. Start with an
 * empty cursor. A key that exists throughout is listed at least once. */
bool store_scan(struct store *store, struct slice prefix, struct slice cursor, size_t count,
                store_done_fn *done, void *owner);

struct store_condition {
    enum store_test {
        STORE_IF_ABSENT,
        STORE_IF_PRESENT,
        STORE_IF_EQUAL, /* to value */
    } test;
    struct slice key;
    struct slice field; /* empty to test the key itself */
    struct slice value;
};

struct store_change {
    enum store_action {
        STORE_SET,          /* key, value, ttl_ms */
        STORE_DELETE,       /* key */
        STORE_SET_FIELD,    /* key, field, value; the hash keeps its time to live */
        STORE_DELETE_FIELD, /* key, field; a hash goes with its last field */
        STORE_EXPIRE,       /* key, ttl_ms */
        /* key, field, value: a sorted set's member and its score. Only in Redis, and alone. */
        STORE_SET_SCORE,
    } action;
    struct slice key, field, value;
    uint64_t ttl_ms; /* 0 for ever; at most STORE_TTL_MAX_MS */
};

#define STORE_TTL_MAX_MS (UINT64_C(1) << 48)

/* Makes all the changes (at least one) in order and at one moment if all the conditions hold, and
 * otherwise none. The keys must be the same, or share a {hash tag}; and one write must not treat
 * a key both as a string and as a hash. */
struct store_write {
    const struct store_condition *conditions;
    size_t condition_count;
    const struct store_change *changes;
    size_t change_count;
};

bool store_write(struct store *store, const struct store_write *write, store_done_fn *done,
                 void *owner);

#endif
