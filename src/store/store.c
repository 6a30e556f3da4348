#include <stdlib.h>

#include "base/block.h"
#include "base/invariant.h"
#include "store/backend.h"
#include "store/slot.h"

const struct store_reply store_wrong_type = { STORE_BAD_VALUE, "the key holds another type" };
const struct store_reply store_too_large = { STORE_BAD_VALUE, "the value is too large" };
const struct store_reply store_bad_cursor = { STORE_BAD_VALUE, "the cursor is not valid" };
const struct store_reply store_no_memory = { STORE_UNAVAILABLE, "out of memory" };

struct store *store_open(const struct store_options *options, const struct store_watcher *watcher,
                         struct error *error)
{
    struct store common = { .options = *options };

    if (watcher != NULL)
        common.watcher = *watcher;
    struct store *store =
        options->redis != NULL ? redis_store_open(&common) : embedded_store_open(&common);

    if (store == NULL)
        error_set(error, "cannot open the store: out of memory or descriptors");
    return store;
}

void store_close(struct store *store)
{
    if (store == NULL)
        return;
    store->closing = true;
    store->backend->close(store);
    free(store);
}

const struct store_status *store_status(const struct store *store)
{
    return &store->status;
}

const char *store_trouble(const struct store *store)
{
    return store->trouble.text;
}

void store_check_soon(struct store *store)
{
    store->backend->check_soon(store);
}

const char *store_watched_prefix(const struct store *store, size_t index)
{
    if (index == 0)
        return store->watcher.prefix;
    return store->watcher.other_prefixes == NULL ? NULL : store->watcher.other_prefixes[index - 1];
}

void store_publish_status(struct store *store)
{
    if (store->watcher.on_status != NULL)
        store->watcher.on_status(store->watcher.owner, &store->status);
}

void store_call_answer(struct store_call *call, const struct store_reply *reply)
{
    store_done_fn *done = call->done;

    call->done = NULL;
    if (done != NULL)
        done(call->owner, reply);
}

void store_call_end(struct store_call *call, const struct store_reply *reply)
{
    link_remove(&call->link);
    store_call_answer(call, reply);
    block_free(call);
}

void store_call_fail(struct store_call *call, const char *detail)
{
    store_call_end(call, &(struct store_reply){ STORE_UNAVAILABLE, detail });
}

static size_t name_count(const struct store_call *call)
{
    return call->names == NULL ? 0 : call->count;
}

static size_t text_size(const struct store_call *call)
{
    size_t size = call->key.size + call->cursor.size;

    for (size_t i = 0; i < name_count(call); i++)
        size += call->names[i].size;
    for (size_t i = 0; i < call->write.condition_count; i++) {
        const struct store_condition *condition = &call->write.conditions[i];

        size += condition->key.size + condition->field.size + condition->value.size;
    }
    for (size_t i = 0; i < call->write.change_count; i++) {
        const struct store_change *change = &call->write.changes[i];

        size += change->key.size + change->field.size + change->value.size;
    }
    return size;
}

/* Copies the bytes to *room, and moves that on. */
static void *keep(char **room, const void *bytes, size_t size)
{
    char *copy = *room;

    *room = slice_copy(copy, (struct slice){ bytes, size });
    return copy;
}

static void keep_text(char **room, struct slice *text)
{
    text->data = keep(room, text->data, text->size);
}

static bool submit(struct store *store, const struct store_call *borrowed)
{
    const struct store_write *write = &borrowed->write;
    size_t own_size = store->backend->call_size;
    size_t names_size = name_count(borrowed) * sizeof *borrowed->names;
    size_t conditions_size = write->condition_count * sizeof *write->conditions;
    size_t changes_size = write->change_count * sizeof *write->changes;
    size_t size = own_size + names_size + conditions_size + changes_size + text_size(borrowed);
    struct store_call *call = store->closing ? NULL : block_alloc(size);

    if (call == NULL)
        return false;
    char *room = (char *)memset(call, 0, own_size) + own_size;
    struct slice *names = keep(&room, borrowed->names, names_size);
    struct store_condition *conditions = keep(&room, write->conditions, conditions_size);
    struct store_change *changes = keep(&room, write->changes, changes_size);

    *call = *borrowed;
    call->names = names;
    call->write.conditions = conditions;
    call->write.changes = changes;
    keep_text(&room, &call->key);
    keep_text(&room, &call->cursor);
    for (size_t i = 0; i < name_count(borrowed); i++)
        keep_text(&room, &names[i]);
    for (size_t i = 0; i < write->condition_count; i++) {
        keep_text(&room, &conditions[i].key);
        keep_text(&room, &conditions[i].field);
        keep_text(&room, &conditions[i].value);
    }
    for (size_t i = 0; i < write->change_count; i++) {
        keep_text(&room, &changes[i].key);
        keep_text(&room, &changes[i].field);
        keep_text(&room, &changes[i].value);
    }
    store->backend->submit(store, call);
    return true;
}

bool store_get(struct store *store, struct slice key, store_done_fn *done, void *owner)
{
    struct store_call call = { .kind = CALL_GET, .key = key, .done = done, .owner = owner };

    return submit(store, &call);
}

bool store_get_hash(struct store *store, struct slice key, store_done_fn *done, void *owner)
{
    struct store_call call = { .kind = CALL_GET_HASH, .key = key, .done = done, .owner = owner };

    return submit(store, &call);
}

bool store_get_fields(struct store *store, struct slice key, const struct slice *names,
                      size_t count, store_done_fn *done, void *owner)
{
    struct store_call call = { .kind = CALL_GET_FIELDS,
                               .key = key,
                               .names = names,
                               .count = count,
                               .done = done,
                               .owner = owner };

    INVARIANT(count > 0);
    return submit(store, &call);
}

bool store_scan(struct store *store, struct slice prefix, struct slice cursor, size_t count,
                store_done_fn *done, void *owner)
{
    struct store_call call = { .kind = CALL_SCAN,
                               .key = prefix,
                               .cursor = cursor,
                               .count = size_max(count, 1),
                               .done = done,
                               .owner = owner };

    return submit(store, &call);
}

bool store_write(struct store *store, const struct store_write *write, store_done_fn *done,
                 void *owner)
{
    INVARIANT(write->change_count > 0);
    struct slice key = write->changes[0].key, tag = key_tag(key);

    /* Checked on every store, so that what works on one works on a cluster too. */
    for (size_t i = 0; i < write->condition_count; i++)
        INVARIANT(slice_equals(key_tag(write->conditions[i].key), tag));
    for (size_t i = 0; i < write->change_count; i++) {
        INVARIANT(slice_equals(key_tag(write->changes[i].key), tag));
        INVARIANT(write->changes[i].ttl_ms <= STORE_TTL_MAX_MS);
        INVARIANT(
            write->changes[i].action != STORE_SET_SCORE ||
            (store->options.redis != NULL && write->condition_count + write->change_count == 1));
    }
    struct store_call call = {
        .kind = CALL_WRITE, .key = key, .write = *write, .done = done, .owner = owner
    };

    return submit(store, &call);
}
