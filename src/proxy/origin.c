#include "proxy/origin.h"

#include "base/block.h"

/* What RFC 9113 advises a server to allow at least. */
enum {
    USUAL_STREAM_LIMIT = 100
};

/* In a key, this is followed by the host and the TLS server name, each ending in NUL. */
struct key_start {
    const struct tenant *owner;
    const SSL_CTX *tls;
    uint16_t port;
    uint8_t guard, skip_verify;
} __attribute__((packed));

static struct slice key_of(const struct table_entry *entry)
{
    const struct origin *origin = CONTAINER_OF(entry, struct origin, entry);

    return (struct slice){ origin->key, origin->key_size };
}

void pool_init(struct pool *pool)
{
    pool->origins = (struct table){ .key_of = key_of };
}

static struct origin *origin_new(struct pool *pool, const struct destination *to, struct slice key)
{
    struct origin *origin = block_zeroed(sizeof *origin + key.size);

    if (origin == NULL)
        return NULL;
    slice_copy(origin->key, key);
    origin->key_size = key.size;
    if (!table_add(&pool->origins, &origin->entry)) {
        block_free(origin);
        return NULL;
    }
    origin->pool = pool;
    origin->streams_per_connection = USUAL_STREAM_LIMIT;
    origin->dial = to->dial;
    origin->dial.host = origin->key + sizeof(struct key_start);
    if (to->dial.tls.server_name != NULL)
        origin->dial.tls.server_name = origin->dial.host + strlen(origin->dial.host) + 1;
    tls_context_hold(origin->dial.tls.context);
    if (to->is_direct) {
        origin->owner = to->tenant;
        tenant_hold(origin->owner);
        list_append(&origin->owner->origins, &origin->owner_link);
    }
    return origin;
}

static char *put_name(char *at, const char *name)
{
    at = slice_copy(at, slice_first(slice_of(name), HOST_NAME_SIZE - 1));
    *at = '\0';
    return at + 1;
}

struct origin *origin_get(struct pool *pool, const struct destination *to)
{
    const struct key_start start = { to->is_direct ? to->tenant : NULL, to->dial.tls.context,
                                     to->dial.port, (uint8_t)to->dial.guard,
                                     to->dial.tls.skip_verify };
    char space[sizeof start + 2 * (size_t)HOST_NAME_SIZE];
    char *end = slice_copy(space, (struct slice){ (const char *)&start, sizeof start });

    end = put_name(put_name(end, to->dial.host), to->dial.tls.server_name);

    struct slice key = { space, (size_t)(end - space) };
    struct table_entry *entry = table_find(&pool->origins, key);
    struct origin *origin =
        entry != NULL ? CONTAINER_OF(entry, struct origin, entry) : origin_new(pool, to, key);

    if (origin != NULL) {
        origin->dial.timeout_ms = to->dial.timeout_ms;
        origin->uses++;
    }
    return origin;
}

void origin_release(struct origin *origin)
{
    if (--origin->uses > 0)
        return;
    table_remove(&origin->pool->origins, &origin->entry);
    link_remove(&origin->owner_link);
    if (origin->owner != NULL)
        tenant_release(origin->owner);
    tls_context_release(origin->dial.tls.context);
    block_free(origin);
}
