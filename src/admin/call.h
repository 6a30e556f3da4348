/* One call of the admin API, from its complete request to its reply.
 *
 * A handler must answer exactly once, at once or from a later callback, and that frees the call.
 * Until then the call stays valid even if the client has left, so work is never abandoned halfway
 * and a call can be the owner of any asynchronous step. */
#ifndef SANDGATE_ADMIN_CALL_H
#define SANDGATE_ADMIN_CALL_H

#include <jansson.h>

#include "admin/callers.h"
#include "base/buffer.h"
#include "store/store.h"

/* Every way in which a call fails: its name, its status, and the `reason` in the reply. */
#define CALL_ERRORS(X)                                                                             \
    X(BAD_REQUEST, 400, "bad_request")                                                             \
    X(UNAUTHORIZED, 401, "unauthorized")                                                           \
    X(FORBIDDEN, 403, "forbidden")                                                                 \
    X(NOT_FOUND, 404, "not_found")                                                                 \
    X(NO_SUCH_ENDPOINT, 404, "no_such_endpoint")                                                   \
    X(METHOD_NOT_ALLOWED, 405, "method_not_allowed")                                               \
    X(REQUEST_TIMEOUT, 408, "request_timeout")                                                     \
    X(READ_ONLY, 409, "read_only")                                                                 \
    X(OTHER_EXECUTION, 409, "other_execution")                                                     \
    X(CONFLICT, 409, "conflict")                                                                   \
    X(NOT_PRIVATE, 409, "not_private")                                                             \
    X(NO_LINK_SECRET, 409, "no_link_secret")                                                       \
    X(TOO_LARGE, 413, "too_large")                                                                 \
    X(RECORD_UNREADABLE, 500, "record_unreadable")                                                 \
    X(STORE_UNAVAILABLE, 503, "store_unavailable")                                                 \
    X(NO_CAPACITY, 503, "no_capacity")                                                             \
    X(OVERLOADED, 503, "overloaded")

#define AS_CALL_ERROR(name, status, reason) CALL_##name,
enum call_error {
    CALL_ERRORS(AS_CALL_ERROR)
};

/* All of it lasts until the answer. */
struct call {
    void *context;               /* as given to admin_mount() */
    const struct caller *caller; /* NULL at a public endpoint */
    struct slice id;             /* the path's {id} or {name}: valid, and followed by NUL */
    json_t *body;                /* an object, which the handler may change; NULL without one */
    void *state;                 /* for the handler */
    /* Set by a handler that waits for anything but the store: stop waiting, and answer now. */
    void (*on_shutdown)(struct call *call);
};

/* A parameter of the query, decoded and followed by NUL; empty only if it is absent. */
struct slice call_query(const struct call *call, const char *name);
/* Is this parameter absent, or equal to the value? NULL equals nothing. */
bool call_filter_passes(const struct call *call, const char *filter, const char *value);
/* The `limit` of a listing, or its default. False once the call has been answered. */
bool call_page_limit(struct call *call, uint64_t *limit);
/* sandbox_id_fold(), but it also takes the characters that the profile adds to IDs. */
bool call_fold_id(const struct call *call, struct slice id, char *folded);
/* Zeroed memory that is freed with the call. NULL when it has run out. */
void *call_alloc(struct call *call, size_t size);
/* Has the call release this value at its end, and returns it. NULL gives NULL, and so does a lack
 * of memory. */
json_t *call_keep(struct call *call, json_t *value);
/* Why the store is unavailable, as far as the caller may know: the detail names Redis's address. */
const char *call_outage_detail(const struct call *call, const char *detail);

/* The answers. */

/* Adds a header to the answer that follows. Borrows both. */
void call_add_field(struct call *call, struct slice name, struct slice value);
/* Takes the body. NULL, as from a failed json_pack(), is answered as a lack of memory. */
void call_reply(struct call *call, unsigned status, json_t *body);
/* The same for a body that is text already. The caller clears it. */
void call_reply_json_text(struct call *call, unsigned status, struct buffer *text);
/* 204. */
void call_reply_empty(struct call *call);
void call_reply_text(struct call *call, unsigned status, const char *content_type,
                     struct slice body);
/* {"code", "reason", "message"}. The message may quote the caller's bytes, whatever they are. */
__attribute__((format(printf, 3, 4))) void call_fail(struct call *call, enum call_error error,
                                                     const char *format, ...);
void call_fail_memory(struct call *call);
/* For a reply of STORE_UNAVAILABLE or STORE_BAD_VALUE. */
void call_fail_store(struct call *call, const struct store_reply *reply);

#endif
