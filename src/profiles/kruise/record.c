#include "profiles/kruise/record.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "proxy/digest.h"

#define KEY_PREFIX "kruise:"

/* The address and the UID follow it. */
struct record_head {
    size_t address_size;
    bool is_ready, needs_jwt, has_token;
    uint8_t token_digest[DIGEST_SIZE];
};

static bool apply(struct embedded *store, struct slice id, struct store_change change)
{
    char key[sizeof KEY_PREFIX + SANDBOX_ID_MAX];

    /* No request can name it. */
    if (id.size > SANDBOX_ID_MAX)
        return true;
    char *end = slice_copy(slice_copy(key, SLICE(KEY_PREFIX)), id);

    change.key = (struct slice){ key, (size_t)(end - key) };
    return embedded_apply(store, &change);
}

bool kruise_record_delete(struct embedded *store, struct slice id)
{
    return apply(store, id, (struct store_change){ STORE_DELETE });
}

bool kruise_record_write(struct embedded *store, struct slice id,
                         const struct sandbox_object *object)
{
    uint64_t now = clock_unix_ms();
    struct record_head head = { object->address.size, object->state == SANDBOX_RUNNING,
                                object->needs_jwt, object->access_token.size > 0 };
    struct buffer record = { 0 };

    /* An unready sandbox keeps its route, so that a missed probe cuts no stream. */
    if (object->ends_at <= now || (!head.is_ready && object->state != SANDBOX_UNREADY))
        return kruise_record_delete(store, id);
    digest_sha256(object->access_token, head.token_digest);
    buffer_append(&record, (struct slice){ (const char *)&head, sizeof head });
    buffer_append(&record, object->address);
    buffer_append(&record, object->uid);
    struct store_change change = { STORE_SET, .value = buffer_view(&record),
                                   .ttl_ms =
                                       object->ends_at == UINT64_MAX ? 0 : object->ends_at - now };
    bool written = !record.failed && apply(store, id, change);

    buffer_clear(&record);
    return written;
}

static enum record_result decode(const void *context, const struct store_value *record,
                                 struct route **route, struct error *error)
{
    const bool *checks_access_tokens = context;
    struct record_head head;

    memcpy(&head, record->string.data, sizeof head);
    struct slice texts = slice_skip(record->string, sizeof head);
    struct route_draft draft = { .address = slice_first(texts, head.address_size),
                                 .execution = slice_skip(texts, head.address_size),
                                 .paused = !head.is_ready,
                                 .needs_jwt = head.needs_jwt };

    if (*checks_access_tokens && head.has_token && !head.needs_jwt)
        draft.token_digest = head.token_digest;
    *route = route_make(&draft, error);
    return *route == NULL ? RECORD_UNREADABLE : RECORD_ROUTE;
}

struct route_format kruise_route_format(bool checks_access_tokens)
{
    static const bool truths[] = { false, true };

    return (struct route_format){ .key_prefix = KEY_PREFIX,
                                  .decode = decode,
                                  .context = &truths[checks_access_tokens] };
}
