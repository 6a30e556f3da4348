/* What stands behind store.h: store.c copies each call, and a backend carries it out. Nothing
 * outside store/ includes this. */
#ifndef SANDGATE_STORE_BACKEND_H
#define SANDGATE_STORE_BACKEND_H

#include "base/list.h"
#include "store/store.h"

enum call_kind {
    CALL_GET,
    CALL_GET_HASH,
    CALL_GET_FIELDS,
    CALL_SCAN,
    CALL_WRITE
};

/* The first member of the backend's own, zeroed, struct. One block holds that and the arguments. */
struct store_call {
    struct link link; /* for the backend */
    enum call_kind kind;
    struct slice key; /* of a write, the first that it changes; of a scan, the prefix */
    struct slice cursor;
    const struct slice *names;
    size_t count;
    struct store_write write;
    store_done_fn *done;
    void *owner;
};

struct store_backend {
    size_t call_size;
    /* Takes the call, and ends it with store_call_end() from the loop. */
    void (*submit)(struct store *store, struct store_call *call);
    void (*check_soon)(struct store *store);
    /* Ends all calls. Accepts a handle that is half open. */
    void (*close)(struct store *store);
};

/* The first member of the backend's own struct. */
struct store {
    const struct store_backend *backend;
    struct store_options options;
    struct store_watcher watcher;
    struct store_status status;
    struct error trouble;
    bool closing;
};

/* Both copy *common into a handle of their own. NULL when memory or descriptors have run out. */
struct store *redis_store_open(const struct store *common);
struct store *embedded_store_open(const struct store *common);

/* Calls back, unless that has been done before. */
void store_call_answer(struct store_call *call, const struct store_reply *reply);
/* The same, and frees the call. */
void store_call_end(struct store_call *call, const struct store_reply *reply);
void store_call_fail(struct store_call *call, const char *detail);

/* NULL after the last. */
const char *store_watched_prefix(const struct store *store, size_t index);
void store_publish_status(struct store *store);

/* Replies that both backends give. */
extern const struct store_reply store_wrong_type, store_too_large, store_bad_cursor,
    store_no_memory;

#endif
